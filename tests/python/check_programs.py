"""Compares `manychain log-density` with stanli on each NAME.stan that has a NAME.data.json.

usage: check_programs.py MANYCHAIN FOLDER [--gpu] [--only REGEX]

FOLDER may be a checkout of stan-dev/example-models, or what brms_programs.R wrote. The method is
that of check_posteriordb.py. Programs that both sides refuse are counted apart. Stan approximates
the derivative of normal_lcdf to about five digits, so a program that uses it fails by that much.
"""

import sys
from collections import Counter

from check_posteriordb import compare, parse_arguments, show


def main() -> int:
    arguments = parse_arguments(__doc__)
    outcomes: Counter[str] = Counter()
    for program in sorted(arguments.folder.rglob("*.stan")):
        name, data = str(program.relative_to(arguments.folder)), program.with_suffix(".data.json")
        if not data.exists() or not arguments.only.search(name):
            continue
        result = compare(arguments.binary, program, data, arguments.gpu)
        show(name, result)
        if result.oracle:
            outcomes["FAIL" if result.fault else "match stanli"] += 1
        elif result.fault.startswith("stanli"):
            outcomes["compile, with no figure from stanli"] += 1
        else:
            outcomes["are refused by both"] += 1
    print("; ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return int(not outcomes or "FAIL" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
