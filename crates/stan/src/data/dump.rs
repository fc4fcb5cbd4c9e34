//! Reads the part of R's `dump` format that CmdStan takes: `name <- value`, where a value is a
//! number, a range, `c(...)`, `integer(n)`, `double(n)` or `structure(..., .Dim = c(...))`.

use super::Node;
use crate::limits;

type Outcome<T> = Result<T, String>;

/// Whether the text starts by assigning to a name.
pub fn is_dump(text: &str) -> bool {
    let mut reader = DumpReader::new(text);
    reader.name().is_ok() && (reader.eat("<-") || reader.eat("="))
}

pub fn parse(text: &str) -> Outcome<Node> {
    let mut reader = DumpReader::new(text);
    let mut members = Vec::new();
    while !reader.skip_blanks().is_empty() {
        let name = reader.name()?.to_owned();
        if !reader.eat("=") {
            reader.expect("<-")?;
        }
        members.push((name, reader.value()?));
        reader.eat(";");
    }
    Ok(Node::Object(members.into()))
}

struct DumpReader<'t> {
    text: &'t str,
    rest: &'t str,
    /// How many more numbers ranges and repeats may stand for.
    room: usize,
}

impl<'t> DumpReader<'t> {
    fn new(text: &'t str) -> Self {
        DumpReader {
            text,
            rest: text,
            room: limits::DUMP_EXPANSION,
        }
    }

    fn skip_blanks(&mut self) -> &'t str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            let line_end = self.rest.trim_start_matches(|c| c != '\n' && c != '\r');
            self.rest = line_end.trim_start();
        }
        self.rest
    }

    fn eat(&mut self, mark: &str) -> bool {
        let after = self.skip_blanks().strip_prefix(mark);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, mark: &str) -> Outcome<()> {
        match self.eat(mark) {
            true => Ok(()),
            false => Err(self.fault(&format!("expected `{mark}`"))),
        }
    }

    fn fault(&self, cause: &str) -> String {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let line = 1 + before.matches('\n').count();
        format!("line {line} of the R dump: {cause}")
    }

    fn word(&mut self, signs: &str) -> &'t str {
        let rest = self.skip_blanks();
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !signs.contains(c));
        let word;
        (word, self.rest) = rest.split_at(end.unwrap_or(rest.len()));
        word
    }

    fn name(&mut self) -> Outcome<&'t str> {
        let quote = ["\"", "'", "`"].into_iter().find(|quote| self.eat(quote));
        let name = self.word("._");
        if name.is_empty() {
            return Err(self.fault("expected a variable's name"));
        }
        quote.map_or(Ok(()), |quote| self.expect(quote))?;
        Ok(name)
    }

    /// Takes `name(`, if that comes next.
    fn opens(&mut self, name: &str) -> bool {
        let before = self.rest;
        let found = self.eat(name) && self.eat("(");
        if !found {
            self.rest = before;
        }
        found
    }

    fn value(&mut self) -> Outcome<Node> {
        if !self.opens("structure") {
            let (mut items, is_list) = self.numbers()?;
            return Ok(match is_list {
                true => Node::List(items.into()),
                false => items.remove(0),
            });
        }
        let items = self.numbers()?.0;
        self.expect(",")?;
        if !self.eat("dim") {
            self.expect(".Dim")?;
        }
        self.expect("=")?;
        let sizes = self.numbers()?.0.into_iter().map(|size| self.count(&size));
        let sizes: Vec<usize> = sizes.collect::<Outcome<_>>()?;
        self.expect(")")?;
        let product: f64 = sizes.iter().map(|&size| size as f64).product();
        if product != items.len() as f64 || !(1..=limits::DATA_NESTING).contains(&sizes.len()) {
            let count = items.len();
            return Err(self.fault(&format!("{count} numbers do not fill the sizes {sizes:?}")));
        }
        Ok(match items.is_empty() {
            true => Node::List(Box::new([])),
            false => nested(&items, &sizes, 0, 1),
        })
    }

    /// The flag is false for a single number written bare.
    fn numbers(&mut self) -> Outcome<(Vec<Node>, bool)> {
        let mut items = Vec::new();
        if self.opens("integer") || self.opens("double") || self.opens("numeric") {
            let count = self.number()?;
            let count = self.count(&count)?;
            items.resize(self.reserve(count)?, Node::Number(0.0));
            self.expect(")")?;
        } else if self.opens("c") {
            while !self.eat(")") {
                if !items.is_empty() {
                    self.expect(",")?;
                }
                self.range(&mut items)?;
            }
        } else {
            self.range(&mut items)?;
            let is_list = items.len() > 1;
            return Ok((items, is_list));
        }
        Ok((items, true))
    }

    /// Appends a number, or the whole numbers of `first:last`.
    fn range(&mut self, items: &mut Vec<Node>) -> Outcome<()> {
        let first = self.number()?;
        if !self.eat(":") {
            items.push(first);
            return Ok(());
        }
        let (Node::Number(first), Node::Number(last)) = (first, self.number()?) else {
            return Err(self.fault("a range has NA for an end"));
        };
        let count = self.reserve(((last - first).abs() + 1.0).max(1.0) as usize)?;
        let step = (last - first).signum();
        items.extend((0..count).map(|at| Node::Number(first + step * at as f64)));
        Ok(())
    }

    fn number(&mut self) -> Outcome<Node> {
        Ok(match self.word(".+-_") {
            "TRUE" => Node::Number(1.0),
            "FALSE" => Node::Number(0.0),
            "NA" | "NA_real_" | "NA_integer_" => Node::Other("NA".into()),
            word => Node::Number(
                (word.trim_end_matches('L').parse())
                    .map_err(|_| self.fault("expected a number"))?,
            ),
        })
    }

    fn count(&self, node: &Node) -> Outcome<usize> {
        match *node {
            Node::Number(x) if x >= 0.0 && x.fract() == 0.0 => Ok(x as usize),
            _ => Err(self.fault(&format!("{node} is not a size"))),
        }
    }

    fn reserve(&mut self, count: usize) -> Outcome<usize> {
        let max = limits::DUMP_EXPANSION;
        if count > self.room {
            return Err(self.fault(&format!("ranges may stand for at most {max} numbers")));
        }
        self.room -= count;
        Ok(count)
    }
}

/// R lists an array's elements with the first index running fastest.
fn nested(items: &[Node], sizes: &[usize], start: usize, stride: usize) -> Node {
    let Some((&size, inner)) = sizes.split_first() else {
        return items[start].clone();
    };
    let part = |at| nested(items, inner, start + at * stride, stride * size);
    Node::List((0..size).map(part).collect())
}
