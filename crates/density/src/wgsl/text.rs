//! Writes statements as WGSL for one thread, and knows where each element lives.

use super::Layout;
use super::analysis::Arranged;
use super::records::{Data, Fields};
use crate::memory::{Affine, Use};
use crate::primitive::{Binary, Unary};
use crate::program::*;
use std::collections::{BTreeMap, HashMap};

pub(super) struct Writer<'a> {
    pub arranged: &'a Arranged,
    pub program: &'a Program,
    pub layout: &'a Layout,
    pub data: &'a mut Data,
    is_control: Per<Value, bool>,
    uses: Per<Value, usize>,
    starts: Per<ArrayId, usize>,
    /// The rows that a chain needs so far.
    pub rows: usize,
    /// Where a shared loop keeps things, while one is written.
    pub private: Private,
    /// The packed data of the open loops, and the names of the vectors that are loaded.
    fields: Fields,
    vectors: HashMap<Affine, String>,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Private {
    /// Elements whose additions go to the variables `s0`, `s1` and so on.
    pub sums: Vec<(ArrayId, Affine)>,
    /// For each array that has moved, the text before and after the offset of an element.
    pub arrays: BTreeMap<ArrayId, [String; 2]>,
}

impl<'a> Writer<'a> {
    pub fn new(arranged: &'a Arranged, layout: &'a Layout, data: &'a mut Data) -> Writer<'a> {
        let program = &arranged.program;
        Writer {
            arranged,
            program,
            layout,
            data,
            is_control: program.control_loads(),
            uses: program.use_counts(),
            starts: program.per_array(0),
            rows: layout.first_row,
            private: Private::default(),
            fields: Fields::new(),
            vectors: HashMap::new(),
            text: String::new(),
        }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += line.as_ref();
        self.text.push('\n');
    }

    /// Takes so many further rows, and returns the first.
    pub fn allocate(&mut self, rows: usize) -> usize {
        self.rows += rows;
        self.rows - rows
    }

    /// Writes, with `write`, what a loop does at one trip.
    pub fn trip(&mut self, whole_loop: &Statement, write: impl FnOnce(&mut Self)) {
        let Statement::Loop(counter, trips, body) = whole_loop else {
            unreachable!("it is a loop")
        };
        let outer = self.vectors.clone();
        let fields = self.data.pack(
            self.program,
            *counter,
            self.program.constant_trips(*trips),
            body,
        );
        self.fields.extend(fields);
        write(self);
        self.vectors = outer;
    }

    pub fn block(&mut self, block: &[Statement]) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    /// A loop's trip count, or a branch's condition.
    pub fn control(&self, statement: &Statement) -> String {
        whole(&self.program.affine(self.program.controls(statement)[0]))
    }

    /// The header of a loop that takes all its trips.
    pub fn header(&self, statement: &Statement, counter: Value) -> String {
        let (name, count) = (whole_name(counter), self.control(statement));
        format!("for (var {name} = 0u; i32({name}) < i32({count}); {name}++) {{")
    }

    pub fn statement(&mut self, statement: &Statement) {
        self.statement_with(statement, &|writer, inner| writer.block(inner));
    }

    /// Writes the blocks inside it with `block`.
    pub fn statement_with(&mut self, statement: &Statement, block: &dyn Fn(&mut Self, &Block)) {
        match statement {
            Statement::Let(value) => self.define(*value),
            Statement::Call(Callee::Bounded(ode), operands, rows) => {
                self.solve(ode, operands, *rows)
            }
            Statement::Call(..) => unreachable!("a matrix operation is a step of its own"),
            Statement::Declare(array, _) => {
                for name in self.declare(*array) {
                    self.line(format!("var {name} = real();"));
                }
            }
            Statement::Store(place, value) => {
                self.line(format!("{} = {};", self.element(place), self.real(*value)))
            }
            Statement::Add(place, value) => {
                let key = (place.array, self.program.address(place, 0));
                let sum = self.private.sums.iter().position(|sum| *sum == key);
                let element = sum.map_or_else(|| self.element(place), |nth| format!("s{nth}"));
                self.line(format!("{element} += {};", self.real(*value)));
            }
            Statement::Target(term) => {
                self.line(format!("total = add_term(total, {});", self.real(*term)))
            }
            Statement::Require(condition, ..) => {
                self.line(format!("rejected += real({} == 0);", self.real(*condition)))
            }
            Statement::Loop(counter, _, body) => {
                self.line(self.header(statement, *counter));
                self.trip(statement, |writer| block(writer, body));
                self.line("}");
            }
            Statement::If(_, then, otherwise) => {
                self.line(format!("if {} != 0u {{", self.control(statement)));
                block(self, then);
                self.line("} else {");
                block(self, otherwise);
                self.line("}");
            }
        }
    }

    /// Finds room for an array, and returns the variables that it needs.
    pub fn declare(&mut self, array: ArrayId) -> Vec<String> {
        if self.arranged.is_in_memory(array) && !self.private.arrays.contains_key(&array) {
            self.starts[array] = self.allocate(self.program.array(array).size());
        }
        self.variables(array)
    }

    pub fn variables(&self, array: ArrayId) -> Vec<String> {
        let offsets = self.arranged.variables[array].iter().flatten();
        offsets
            .map(|&offset| variable_name(array, offset))
            .collect()
    }

    /// A datum from its record, if it has one.
    fn field(&mut self, value: Value) -> Option<String> {
        let (vector, component) = self.fields.get(&value)?.clone();
        if !self.vectors.contains_key(&vector) {
            self.line(format!("let r{} = records[{}];", value.0, whole(&vector)));
            self.vectors.insert(vector.clone(), format!("r{}", value.0));
        }
        Some(format!(
            "{}.{}",
            self.vectors[&vector], COMPONENTS[component]
        ))
    }

    pub fn define(&mut self, value: Value) {
        let op = self.program.op(value);
        if let (Op::Load(place), true) = (op, self.is_control[value]) {
            let number = self
                .field(value)
                .map(|field| format!("bitcast<u32>(i32({field}))"))
                .unwrap_or_else(|| {
                    format!(
                        "wholes[{}]",
                        whole(&self.data.tables.address(self.program, place, Use::Whole))
                    )
                });
            self.line(format!("let {} = {number};", whole_name(value)));
        }
        if self.uses[value] == 0 {
            return;
        }
        let expression = match *op {
            Op::Load(ref place)
                if matches!(self.program.array(place.array).role, Role::Data(_)) =>
            {
                self.field(value).unwrap_or_else(|| {
                    format!(
                        "reals[{}]",
                        whole(&self.data.tables.address(self.program, place, Use::Real))
                    )
                })
            }
            Op::Load(ref place) => self.element(place),
            Op::Unary(op, x) => format!("{}({})", function_name(op), self.real(x)),
            Op::Binary(op, x, y) => {
                let is_special = |x| self.program.data_satisfies(x, f64::is_finite) == Some(false);
                let by_bits = op.is_comparison() && (x == y || is_special(x) || is_special(y));
                let (x, y) = (self.real(x), self.real(y));
                match op {
                    Binary::Less if by_bits => format!("real(exactly_less({x}, {y}))"),
                    Binary::LessOrEqual if by_bits => {
                        format!("real(exactly_less_or_equal({x}, {y}))")
                    }
                    Binary::Equal if by_bits => format!("real(exactly_equal({x}, {y}))"),
                    Binary::Add => format!("{x} + {y}"),
                    Binary::Sub => format!("{x} - {y}"),
                    Binary::Mul => format!("{x} * {y}"),
                    Binary::MulOrZero => format!("mul_or_zero({x}, {y})"),
                    Binary::DigammaStep => format!("digamma_step({x}, {y})"),
                    Binary::Div => format!("{x} / {y}"),
                    Binary::Pow => format!("power({x}, {y})"),
                    Binary::Less => format!("real({x} < {y})"),
                    Binary::LessOrEqual => format!("real({x} <= {y})"),
                    Binary::Equal => format!("real({x} == {y})"),
                }
            }
            Op::Select(test, x, y) => {
                let [test, x, y] = [test, x, y].map(|value| self.real(value));
                format!("select({y}, {x}, {test} != 0)")
            }
            _ => unreachable!("a lockstep program has no other definitions"),
        };
        self.line(format!("let {} = {expression};", self.real(value)));
    }

    /// The chain's first row of an array.
    pub fn start(&self, array: ArrayId) -> usize {
        match self.program.array(array).role {
            Role::Input(start) => start,
            Role::Output(start) => self.layout.inputs + start,
            _ => self.starts[array],
        }
    }

    pub fn element(&self, place: &Place) -> String {
        let offset = self.program.address(place, 0);
        if self.arranged.variables[place.array].is_some() {
            return variable_name(place.array, offset.base);
        } else if let Some([before, after]) = self.private.arrays.get(&place.array) {
            return format!("{before}{}{after}", whole(&offset));
        }
        let row = whole(&self.program.address(place, self.start(place.array)));
        match self.program.array(place.array).role {
            Role::Input(_) | Role::Output(_) if self.layout.in_variables => {
                format!("vectors[{row}]")
            }
            _ => format!("work[slot({row})]"),
        }
    }

    /// The element of a local array in memory, at an offset that is worked out in the shader.
    pub fn stored(&self, array: ArrayId, offset: &str) -> String {
        match self.private.arrays.get(&array) {
            Some([before, after]) => format!("{before}{offset}{after}"),
            None => format!("work[slot({}u + {offset})]", self.start(array)),
        }
    }

    pub fn real(&self, value: Value) -> String {
        match *self.program.op(value) {
            Op::Constant(bits) => match (f64::from_bits(bits), self.layout.is_double) {
                (x, true) if x.is_finite() => format!("({x:e}lf)"),
                (x, false) if (x as f32).is_finite() => format!("({:e}f)", x as f32),
                (x, _) if x.is_nan() => "not_a_number()".to_owned(),
                (x, _) => format!("{}infinity()", if x < 0.0 { "negative_" } else { "" }),
            },
            Op::Counter => format!("real({})", whole_name(value)),
            _ => format!("v{}", value.0),
        }
    }
}

pub(super) const COMPONENTS: [char; 4] = ['x', 'y', 'z', 'w'];

pub(super) fn whole(sum: &Affine) -> String {
    let terms = sum.terms.iter().map(|(&value, &weight)| match weight {
        1 => format!(" + {}", whole_name(value)),
        _ => format!(" + {} * {}u", whole_name(value), weight as u32),
    });
    format!("{}u{}", sum.base as u32, terms.collect::<String>())
}

pub(super) fn whole_name(value: Value) -> String {
    format!("w{}", value.0)
}

fn variable_name(array: ArrayId, offset: i64) -> String {
    format!("a{}_{}", array.0, offset as u32)
}

fn function_name(op: Unary) -> &'static str {
    match op {
        Unary::Neg => "-",
        Unary::Abs => "abs",
        Unary::Floor => "floor",
        Unary::Sqrt => "square_root",
        Unary::Exp => "exponential",
        Unary::Expm1 => "expm1",
        Unary::Log => "logarithm",
        Unary::Log1p => "log1p",
        Unary::InvLogit => "inv_logit",
        Unary::Log1pExp => "log1p_exp",
        Unary::Log1mExp => "log1m_exp",
        Unary::Lgamma => "lgamma",
        Unary::Digamma => "digamma",
        Unary::Sin => "sine",
        Unary::Cos => "cosine",
        Unary::Atan => "arctangent",
        Unary::LogPhi => "log_phi",
        Unary::InvPhi => "inv_phi",
        Unary::ExpExcess => "exp_excess",
        Unary::Stirling => "stirling",
        Unary::ScaledLogPhi => "scaled_log_phi",
        Unary::ScaledHazard => "scaled_hazard",
        Unary::Detach => "",
        Unary::Tangent | Unary::Anywhere => unreachable!("the passes resolve these"),
    }
}
