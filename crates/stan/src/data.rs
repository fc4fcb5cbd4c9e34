//! Reads data in CmdStan's formats, JSON and R's dump, and fits each value to its declaration.
//!
//! Python writes bare `NaN` and `Infinity`, which JSON lacks and JSON5 has.

mod dump;
pub mod json;

use super::diagnostic::{nearest, show_number};
use super::limits;
use manychain_base::Error;
use manychain_base::input::Source;
use manychain_base::variable::{COMPLEX_PARTS, Kind, Variable};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use std::collections::BTreeMap;
use std::fmt;

pub struct DataFile {
    pub name: String,
    variables: BTreeMap<String, Node>,
    /// The tuples of which some leaf has been taken.
    tuples: BTreeMap<String, Node>,
}

#[derive(Clone)]
enum Node {
    Number(f64),
    List(Box<[Node]>),
    Object(Box<[(String, Node)]>),
    /// What no variable can hold, as a message describes it.
    Other(Box<str>),
}

impl DataFile {
    pub fn parse(source: Source) -> manychain_base::Result<DataFile> {
        DataFile::new(read(&source)?, source.name)
    }

    /// One object, or a list of at least one.
    pub fn parse_list(source: Source) -> manychain_base::Result<Vec<DataFile>> {
        match read(&source)? {
            Node::List(items) if !items.is_empty() => (items.into_iter().zip(1..))
                .map(|(item, nth)| DataFile::new(item, format!("{}, item {nth}", source.name)))
                .collect(),
            node => Ok(vec![DataFile::new(node, source.name)?]),
        }
    }

    fn new(node: Node, name: String) -> manychain_base::Result<DataFile> {
        let fault = |cause: String| Error::Input(format!("{name}: {cause}"));
        let Node::Object(members) = node else {
            return Err(fault(format!(
                "expected a JSON object, `{{...}}`, and found {node}"
            )));
        };
        let mut variables = BTreeMap::new();
        for (name, node) in members {
            if variables.insert(name.clone(), node).is_some() {
                return Err(fault(format!("`{}` is given twice", name.escape_debug())));
            }
        }
        Ok(DataFile {
            name,
            variables,
            tuples: BTreeMap::new(),
        })
    }

    /// The variables that are not taken yet.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    /// A name in the file that may be a misspelling of `name`.
    pub fn similar(&self, name: &str) -> Option<&str> {
        nearest(name, self.names())
    }

    /// Takes a variable's numbers in row-major order, or `None` if the file lacks it.
    pub fn take(&mut self, declared: &Variable) -> Option<Result<Vec<f64>, String>> {
        let node = self.take_node(&declared.name)?;
        let mut numbers = Vec::new();
        let fitted = node.and_then(|node| {
            check_shape(&node, declared)?;
            flatten(&node, &declared.shape, declared, &mut numbers)
        });
        let fitted = fitted.map_err(|cause| format!("{}: {cause}", self.name));
        Some(fitted.map(|()| numbers))
    }

    /// A file may also give a leaf, or the two parts of a complex one, as the results name them.
    fn take_node(&mut self, name: &str) -> Option<Result<Node, String>> {
        if let Some(node) = self.variables.remove(name) {
            return Some(Ok(node));
        }
        let parts = COMPLEX_PARTS.map(|part| format!("{name}.{part}"));
        if parts.iter().all(|part| self.variables.contains_key(part)) {
            let [re, im] = parts.map(|part| self.variables.remove(&part));
            let fault = || format!("the two parts of `{name}` differ in shape");
            return Some(paired(re?, im?).ok_or_else(fault));
        }
        let root = root_name(name);
        self.tuples.extend(self.variables.remove_entry(root));
        Some(leaf(self.tuples.get(root)?, name))
    }
}

/// The declared variable that the name of a tuple's leaf starts with.
pub fn root_name(name: &str) -> &str {
    name.split(['[', '.']).next().unwrap_or(name)
}

fn paired(re: Node, im: Node) -> Option<Node> {
    match (re, im) {
        (Node::List(re), Node::List(im)) if re.len() == im.len() => {
            let pairs = re.into_iter().zip(im).map(|(re, im)| paired(re, im));
            pairs.collect::<Option<_>>().map(Node::List)
        }
        (Node::List(_), _) | (_, Node::List(_)) => None,
        (re, im) => Some(Node::List([re, im].into())),
    }
}

/// The part of a tuple's value that belongs to the leaf of this name. A tuple is an object with the
/// keys "1", "2" and so on.
fn leaf(node: &Node, name: &str) -> Result<Node, String> {
    fn follow(node: &Node, keys: &[&str]) -> Result<Node, String> {
        match (node, keys) {
            (_, []) => Ok(node.clone()),
            (Node::List(items), _) => {
                let parts = items.iter().map(|item| follow(item, keys));
                parts.collect::<Result<_, _>>().map(Node::List)
            }
            (Node::Object(members), [key, rest @ ..]) => {
                match Vec::from_iter(members.iter().filter(|member| member.0 == *key))[..] {
                    [member] => follow(&member.1, rest),
                    [] => Err(format!("a tuple has no key \"{key}\"")),
                    _ => Err(format!("a tuple has the key \"{key}\" twice")),
                }
            }
            _ => Err(format!(
                "{node} stands for a tuple, which is written {{\"1\": ..., \"2\": ...}}"
            )),
        }
    }
    let keys = Vec::from_iter(name.split('.').skip(1).map(root_name));
    follow(node, &keys).map_err(|cause| format!("in `{}`, {cause}", root_name(name)))
}

fn read(source: &Source) -> manychain_base::Result<Node> {
    let text = source.text.trim_start_matches('\u{feff}');
    let node = match dump::is_dump(text) {
        true => dump::parse(text),
        // Most files are strict JSON, which has a faster reader.
        false => (serde_json::from_str(text).or_else(|_| json5::from_str(text)))
            .map_err(|cause| format!("not valid JSON: {cause}")),
    };
    node.map_err(|cause| Error::Input(format!("{}: {cause}", source.name)))
}

/// Compares the declared shape with the one that the first elements have.
fn check_shape(mut node: &Node, declared: &Variable) -> Result<(), String> {
    let mut found = Vec::new();
    while let Node::List(items) = node {
        found.push(items.len());
        let Some(first) = items.first() else { break };
        node = first;
    }
    let Variable { name, shape, .. } = declared;
    // JSON cannot show the sizes inside an empty list, and R writes one element as a scalar.
    let empty = found.last() == Some(&0) && declared.size() == 0;
    let fits = found == *shape
        || (empty && (found == [0] || shape.starts_with(&found)))
        || (found.is_empty() && declared.size() == 1)
        || (found == [1] && shape.is_empty());
    match node {
        _ if fits => Ok(()),
        Node::Other(_) | Node::Object(_) if found.is_empty() => {
            Err(format!("`{name}` is {node}, not a list of numbers"))
        }
        _ => Err(format!(
            "`{name}` is {}, but is declared as {}",
            show_shape(&found),
            show_shape(shape)
        )),
    }
}

fn show_shape(shape: &[usize]) -> String {
    match shape {
        [] => "a scalar".to_owned(),
        _ => format!("an array of size {shape:?}"),
    }
}

/// Appends the numbers of `node`, which should have the last sizes of `declared`.
fn flatten(
    node: &Node,
    sizes: &[usize],
    declared: &Variable,
    numbers: &mut Vec<f64>,
) -> Result<(), String> {
    let single = declared.size() == 1;
    let fault = match (node, sizes) {
        (Node::List(items), _) if items.is_empty() && declared.size() == 0 => return Ok(()),
        (Node::List(items), [size, inner @ ..]) if items.len() == *size => {
            return (items.iter()).try_for_each(|item| flatten(item, inner, declared, numbers));
        }
        (Node::List(items), []) if single && items.len() == 1 => {
            return flatten(&items[0], sizes, declared, numbers);
        }
        (&Node::Number(x), _) if single || sizes.is_empty() => {
            if declared.kind != Kind::Integer || f64::from(x as i32) == x {
                numbers.push(x);
                return Ok(());
            }
            match x.fract() {
                0.0 => "but an `int` lies between -2147483648 and 2147483647".to_owned(),
                _ => "but is declared `int`".to_owned(),
            }
        }
        (_, []) => "but should be a number".to_owned(),
        (_, [size, ..]) => format!("but should be a list of {size}"),
    };
    // The part that is at fault, as an element of the array of such parts.
    let parts = Variable {
        shape: (declared.shape[..declared.shape.len() - sizes.len()].iter())
            .map(|&size| size.max(1))
            .collect(),
        ..declared.clone()
    };
    let name = parts.element_name(numbers.len() / sizes.iter().product::<usize>().max(1));
    Err(format!("`{name}` is {node}, {fault}"))
}

impl fmt::Display for Node {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Node::Number(x) => out.write_str(&show_number(*x)),
            Node::List(items) => write!(out, "a list of {}", items.len()),
            Node::Object(_) => out.write_str("an object"),
            Node::Other(description) => out.write_str(description),
        }
    }
}

impl<'de> de::Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(json: D) -> Result<Node, D::Error> {
        NodeReader { depth: 0 }.deserialize(json)
    }
}

/// Reads one node, and refuses to nest without end.
#[derive(Clone, Copy)]
struct NodeReader {
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for NodeReader {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Node, D::Error> {
        if self.depth > limits::DATA_NESTING {
            let max = limits::DATA_NESTING;
            return Err(de::Error::custom(format!(
                "more than {max} levels of nesting"
            )));
        }
        let depth = self.depth + 1;
        json.deserialize_any(NodeReader { depth })
    }
}

macro_rules! visit_numbers {
    ($($method:ident: $ty:ty),*) => {$(
        fn $method<E>(self, x: $ty) -> Result<Node, E> {
            Ok(Node::Number(x as f64))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeReader {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a JSON value")
    }

    visit_numbers!(visit_f64: f64, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    /// R's and Python's own interfaces to Stan write truth values as 1 and 0.
    fn visit_bool<E>(self, x: bool) -> Result<Node, E> {
        Ok(Node::Number(f64::from(x)))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Other("null".into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        let spelled_out = !text.contains(|c: char| c.is_ascii_digit());
        Ok(match text.parse() {
            Ok(non_finite) if spelled_out => Node::Number(non_finite),
            _ => {
                let start: String = text.chars().take(40).collect();
                Node::Other(format!("the text {start:?}").into())
            }
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Node::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Node, A::Error> {
        let mut members = Vec::new();
        while let Some(name) = object.next_key()? {
            members.push((name, object.next_value_seed(self)?));
        }
        Ok(Node::Object(members.into()))
    }
}
