"""Fails on an import cycle, or on imports that differ from the table in docs/architecture.md.

A module is part of its parent, so cycles are sought among the children of each module. Imports
are followed through re-exports. Unit tests are left out.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

RustPath = tuple[str, ...]
Edge = tuple[RustPath, RustPath]

USE = re.compile(r"^\s*(pub(?:\([\w: ]+\))? )?use ([^;]*);", re.MULTILINE)
NOT_CODE = re.compile(r'//[^\n]*|r#".*?"#|\'\\?"\'|"(?:\\.|[^"\\])*"', re.DOTALL)
ROW = re.compile(r"^\| `([\w:]+)` \|[^|]*\|([^|]*)\|$", re.MULTILINE)


def modules(root: Path) -> dict[RustPath, str]:
    """The code of each module, by its path from its crate."""
    folders = {f"manychain_{src.parent.name}": src for src in root.glob("crates/*/src")}
    found: dict[RustPath, str] = {("manychain_shaders",): ""}
    for crate, src in (folders | {"manychain": root / "src"}).items():
        for file in set(src.rglob("*.rs")) - {src / "main.rs"}:
            parts = file.relative_to(src).with_suffix("").parts
            path = (crate, *(parts[:-1] if parts[-1] in ("mod", "lib") else parts))
            code = file.read_text(encoding="utf-8").split("#[cfg(test)]\nmod tests {")[0]
            found[path] = NOT_CODE.sub("", code)
    return found


def leaves(tree: str) -> Iterator[tuple[RustPath, str]]:
    """Each path in the tree of a `use`, with the name that it binds."""
    stack: list[list[str]] = [[]]
    words: list[str] = []
    for token in re.findall(r"\w+|[{},*]", tree + ","):
        if token not in "{},":
            words.append(token)
            continue
        if token == "{":
            stack.append(stack[-1] + words)
        elif words:
            own = words[:-2] if "as" in words else words
            path = tuple(word for word in stack[-1] + own if word != "self")
            yield path, words[-1] if "as" in words else path[-1]
        if token == "}":
            stack.pop()
        words = []


def imports(code: dict[RustPath, str]) -> set[Edge]:
    bindings: dict[RustPath, RustPath] = {}
    wanted: list[Edge] = []

    def absolute(module: RustPath, path: RustPath) -> RustPath:
        if path[0] == "crate":
            return module[:1] + path[1:]
        while path[:1] == ("super",):
            module, path = module[:-1], path[1:]
        return path if path[:1] in code else module + path

    def definer(path: RustPath) -> RustPath:
        depth = max(depth for depth in range(1, len(path) + 1) if path[:depth] in code)
        bound = bindings.get(path[: depth + 1], ())
        is_elsewhere = depth < len(path) and bound and bound[: depth + 1] != path[: depth + 1]
        return definer(bound + path[depth + 1 :]) if is_elsewhere else path[:depth]

    for module, text in code.items():
        for is_public, tree in USE.findall(text):
            for path, name in leaves(tree):
                bindings[(*module, name)] = absolute(module, path)
                if not is_public:
                    wanted.append((module, absolute(module, path)))
        for inline in re.findall(r"(?<![\w:])(?:\w+::)+\w+", USE.sub("", text)):
            wanted.append((module, absolute(module, tuple(inline.split("::")))))
    return {(module, definer(path)) for module, path in wanted}


def cycles(edges: set[Edge]) -> Iterator[str]:
    families: dict[RustPath, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for source, target in edges:
        pairs = enumerate(zip(source, target, strict=False))
        depth = next((depth for depth, (one, other) in pairs if one != other), None)
        if depth is not None:
            families[source[:depth]][source[depth]].add(target[depth])
    for parent, graph in sorted(families.items()):
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield f"{'::'.join(parent)} has an import cycle: {' -> '.join(error.args[1][::-1])}"


def differences(edges: set[Edge], page: str) -> Iterator[str]:
    """A module belongs to the longest row that names it. Any row may import `base`."""
    table = {row: set(re.findall(r"`([\w:]+)`", cell)) for row, cell in ROW.findall(page)}

    def row_of(module: RustPath) -> str:
        path = (module[0].removeprefix("manychain_"), *module[1:])
        names = ("::".join(path[:depth]) for depth in range(len(path), 0, -1))
        return next((name for name in names if name in table), "::".join(path[:2]))

    found: dict[str, set[str]] = defaultdict(set)
    for source, target in edges:
        found[row_of(source)] |= {row_of(target)} - {row_of(source), "base"}
    for row in sorted(found.keys() | table.keys()):
        for other in sorted(found[row] - table.get(row, set())):
            yield f"`{row}` imports `{other}`, which docs/architecture.md forbids"
        for other in sorted(table.get(row, set()) - found[row]):
            yield f"`{row}` does not import `{other}`, as docs/architecture.md says it does"


def faults(root: Path) -> list[str]:
    edges = imports(modules(root))
    page = (root / "docs/architecture.md").read_text(encoding="utf-8")
    return [*cycles(edges), *differences(edges, page)]


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parent.parent)) or None)
