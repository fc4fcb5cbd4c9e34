//! Writes one lockstep program as one WGSL function.

use super::shared_loop::{self, FIRST_SUM, SharedLoop};
use super::{Function, MAX_UNCUT_COST, Stage};
use crate::memory::{Affine, Tables, Use};
use crate::passes::{Lockstep, Variation};
use crate::primitive::{Binary, Unary};
use crate::program::*;
use crate::walk::visit;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(super) struct Signature<'a> {
    pub name: &'a str,
    pub inputs: usize,
    pub outputs: usize,
    pub first_free_row: usize,
}

pub(super) struct Written {
    pub source: String,
    pub function: Function,
    pub rows: usize,
    /// The scratch rows for each thread of a shared loop.
    pub thread_rows: usize,
}

struct Writer<'a> {
    lockstep: &'a Lockstep,
    program: &'a Program,
    tables: &'a mut Tables,
    inputs: usize,
    varies: Per<Value, bool>,
    is_control: Per<Value, bool>,
    is_operand: Per<Value, bool>,
    /// For an array that is only indexed by constants, the offsets used. Each is a variable.
    variables: Per<ArrayId, Option<BTreeSet<i64>>>,
    starts: Per<ArrayId, usize>,
    rows: usize,
    /// The variables of the outermost block, which must survive from one window to the next.
    carried: Vec<String>,
    /// While a shared loop is written: the thread's own rows, and the arrays that lie in them.
    thread: Option<(usize, BTreeMap<ArrayId, usize>)>,
    text: String,
}

pub(super) fn write(lockstep: &Lockstep, signature: &Signature, tables: &mut Tables) -> Written {
    let program = &lockstep.program;
    let mut writer = Writer {
        lockstep,
        program,
        tables,
        inputs: signature.inputs,
        varies: Variation::of(program).values,
        is_control: program.control_loads(),
        is_operand: program.per_value(false),
        variables: program.per_array(None),
        starts: program.per_array(0),
        rows: signature.first_free_row,
        carried: ["total", "total_error", "rejected"]
            .map(String::from)
            .into(),
        thread: None,
        text: String::new(),
    };
    writer.find_variables();
    let mut function = writer.stages(signature.outputs);
    let resumable = function.whole().cost > MAX_UNCUT_COST;
    writer.outermost(signature.outputs, &function, resumable);

    let (name, units) = (signature.name, function.units());
    let mut source = format!(
        "\nconst {}_UNITS = {units}u;\n\nfn {name}(chain: u32, first: u32, end: u32) {{\n",
        name.to_uppercase()
    );
    let (mut declare, mut restore, mut save) = (String::new(), String::new(), String::new());
    let carried_row = writer.rows;
    for variable in &writer.carried {
        declare += &format!("var {variable} = 0f;\n");
        if resumable {
            restore += &format!("{variable} = work[at({}u, chain)];\n", writer.rows);
            save += &format!("work[at({}u, chain)] = {variable};\n", writer.rows);
            writer.rows += 1;
        }
    }
    source += &format!(
        "{declare}if first > 0u {{\n{restore}}}\n{}if end < {units}u {{\n{save}}}\n\
         set_target(chain, vec2f(total, total_error), rejected);\n}}\n",
        std::mem::take(&mut writer.text)
    );
    let thread_rows = match resumable {
        true => writer.shared_loops(&mut function, carried_row),
        false => 0,
    };
    if !function.shared.is_empty() {
        source += &format!(
            "\nfn share_{name}(chain: u32, nth: u32, threads: u32, first: u32, end: u32) {{\n\
             let own = thread_row(nth);\n{declare}{restore}{}}}\n",
            writer.text
        );
    }
    Written {
        source,
        function,
        rows: writer.rows,
        thread_rows,
    }
}

impl Writer<'_> {
    fn find_variables(&mut self) {
        let program = self.program;
        visit(&program.body, &mut |statement| {
            (program.operands(statement).into_iter()).for_each(|x| self.is_operand[x] = true);
            if let Statement::Declare(array, _) = statement {
                self.variables[*array] = Some(BTreeSet::new());
            }
            if let Some(place) = program.place_of(statement) {
                let address = program.address(place, 0);
                match &mut self.variables[place.array] {
                    Some(offsets) if address.terms.is_empty() => _ = offsets.insert(address.base),
                    in_memory => *in_memory = None,
                }
            }
        });
    }

    /// First the loop that clears the output. Then a unit of plain statements before each of the
    /// program's loops, and one after the last.
    fn stages(&self, outputs: usize) -> Function {
        let stage = |units: usize, cost_each| Stage {
            units: units as u32,
            cost_each,
        };
        let mut stages = vec![stage(outputs, 1), stage(1, 0)];
        for statement in &self.program.body {
            if let Statement::Loop(counter, _, body) = statement {
                let trips = self.lockstep.max_trips[*counter];
                stages.extend([stage(trips, 1 + self.cost(body)), stage(1, 0)]);
            } else if let Some(plain) = stages.last_mut() {
                plain.cost_each += statement.blocks().map(|arm| self.cost(arm)).sum::<u64>();
            }
        }
        Function {
            stages,
            shared: Vec::new(),
        }
    }

    /// The most loop iterations that a block can take. Leaving a loop counts as one.
    fn cost(&self, block: &Block) -> u64 {
        let each = block.iter().map(|statement| match statement {
            Statement::Loop(counter, _, body) => {
                let trips = self.lockstep.max_trips[*counter] as u64;
                1 + (trips * (1 + self.cost(body))).min(u32::MAX.into())
            }
            _ => statement.blocks().map(|arm| self.cost(arm)).sum(),
        });
        each.sum::<u64>().min(u32::MAX.into())
    }

    fn outermost(&mut self, outputs: usize, function: &Function, resumable: bool) {
        let header = |counter: &str, start: u32, trips: u32| {
            let stop = start + trips;
            let (from, to) = match resumable {
                true => (
                    format!("clamp(first, {start}u, {stop}u) - {start}u"),
                    format!("clamp(end, {start}u, {stop}u) - {start}u"),
                ),
                false => ("0u".to_owned(), format!("{trips}u")),
            };
            format!("for (var {counter} = {from}; {counter} < {to}; {counter}++) {{")
        };
        self.line(header("row", 0, outputs as u32));
        self.line("work[at(INPUTS + row, chain)] = 0f;\n}".to_owned());
        let mut unit = outputs as u32;
        let mut loop_stages = function.stages.iter().skip(2).step_by(2);
        for statement in &self.program.body {
            let guard = match resumable {
                true => format!("if first <= {unit}u && {unit}u < end "),
                false => String::new(),
            };
            match statement {
                Statement::Loop(counter, _, body) => {
                    let trips = loop_stages.next().map_or(0, |stage| stage.units);
                    self.line(header(&whole_name(*counter), unit + 1, trips));
                    self.close_with(body);
                    unit += 1 + trips;
                }
                Statement::Declare(array, _) => {
                    let names = self.declare(*array);
                    self.carried.extend(names);
                }
                Statement::Let(value) => match self.program.op(*value) {
                    Op::Load(place) if self.program.is_mutable(place.array) => {
                        let (name, element) = (self.real(*value), self.element(place));
                        self.line(format!("{guard}{{ {name} = {element}; }}"));
                        self.carried.push(name);
                    }
                    // Every window computes these again, which is cheaper than carrying them.
                    _ => self.define(*value),
                },
                _ => {
                    self.line(format!("{guard}{{"));
                    self.statement(statement);
                    self.line("}".to_owned());
                }
            }
        }
    }

    /// Writes the outermost block again, with only the loops that threads can share. Returns the
    /// scratch rows for each thread.
    fn shared_loops(&mut self, function: &mut Function, carried_row: usize) -> usize {
        let (program, stages) = (self.program, function.stages.clone());
        let (mut stage, mut thread_rows) = (0, 0);
        for statement in &program.body {
            match statement {
                Statement::Let(value) if !self.carried.contains(&self.real(*value)) => {
                    self.define(*value)
                }
                Statement::Loop(counter, _, body) => {
                    stage += 2;
                    let Stage { units, cost_each } = stages[stage];
                    let is_long = u64::from(units) * cost_each >= shared_loop::MIN_COST;
                    let Some(arrays) =
                        shared_loop::accumulators(program, *counter, body).filter(|_| is_long)
                    else {
                        continue;
                    };
                    let first = stages[..stage].iter().map(|stage| stage.units).sum();
                    let table = self.tables.wholes.len();
                    self.tables.wholes.push(carried_row as i32);
                    let end = first + units;
                    let sums = self.shared_loop(first..end, *counter, body, &arrays, carried_row);
                    thread_rows = thread_rows.max(self.thread.take().map_or(0, |(rows, _)| rows));
                    function.shared.push(SharedLoop {
                        first,
                        end,
                        cost_each,
                        sums,
                        table: table as u32,
                    });
                }
                _ => {}
            }
        }
        thread_rows
    }

    /// Lists the rows of its sums in `wholes`, and returns their number.
    fn shared_loop(
        &mut self,
        units: Range<u32>,
        counter: Value,
        body: &Block,
        arrays: &[ArrayId],
        carried_row: usize,
    ) -> u32 {
        let mut kept = Vec::from_iter((self.carried[..FIRST_SUM - 1].iter().cloned()).zip(1..));
        let (mut rows, mut starts) = (Vec::new(), BTreeMap::new());
        for &array in arrays {
            let Some(offsets) = &self.variables[array] else {
                starts.insert(array, FIRST_SUM + rows.len());
                rows.extend((self.start(array)..).take(self.program.array(array).size()));
                continue;
            };
            for name in offsets.iter().map(|&at| variable_name(array, at)) {
                let earlier = self.carried.iter().take_while(|other| **other != name);
                rows.push(carried_row + earlier.count());
                kept.push((name, FIRST_SUM + rows.len() - 1));
            }
        }
        let (Range { start, end }, trip, sums_end) =
            (units, whole_name(counter), FIRST_SUM + rows.len());
        self.thread = Some((sums_end, starts));
        self.tables
            .wholes
            .extend(rows.iter().map(|&row| row as i32));
        self.line(format!(
            "if {start}u <= first && first < {end}u {{\n\
             for (var row = {FIRST_SUM}u; row < {sums_end}u; row++) {{ work[at(own + row, chain)] = 0f; }}"
        ));
        kept.iter()
            .for_each(|(name, _)| self.line(format!("{name} = 0f;")));
        self.line(format!("for (var {trip} = first - {start}u + nth; {trip} < end - {start}u; {trip} += threads) {{"));
        self.close_with(body);
        (kept.iter())
            .for_each(|(name, row)| self.line(format!("work[at(own + {row}u, chain)] = {name};")));
        self.line("return;\n}".to_owned());
        rows.len() as u32
    }

    fn close_with(&mut self, block: &Block) {
        block.iter().for_each(|statement| self.statement(statement));
        self.line("}".to_owned());
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Let(value) => self.define(*value),
            Statement::Call(..) => unreachable!("this is not lockstep"),
            Statement::Declare(array, _) => {
                for name in self.declare(*array) {
                    self.line(format!("var {name} = 0f;"));
                }
            }
            Statement::Store(place, value) => self.assign(place, "=", *value),
            Statement::Add(place, value) => self.assign(place, "+=", *value),
            Statement::Target(term) => {
                let term = self.real(*term);
                self.line(format!("add_term(&total, &total_error, {term});"));
            }
            Statement::Require(condition, ..) => {
                self.line(format!("rejected += f32({} == 0f);", self.real(*condition)));
            }
            Statement::Loop(counter, _, body) => {
                let count = self.program.affine(self.program.controls(statement)[0]);
                let (name, count) = (whole_name(*counter), whole(&count));
                self.line(format!(
                    "for (var {name} = 0u; i32({name}) < i32({count}); {name}++) {{"
                ));
                self.close_with(body);
            }
            Statement::If(condition, then, otherwise) => {
                let condition = whole(&self.program.affine(*condition));
                self.line(format!("if {condition} != 0u {{"));
                self.close_with(then);
                self.line("else {".to_owned());
                self.close_with(otherwise);
            }
        }
    }

    fn assign(&mut self, place: &Place, operator: &str, value: Value) {
        let (element, value) = (self.element(place), self.real(value));
        self.line(format!("{element} {operator} {value};"));
    }

    /// Finds room for an array, and returns the variables that it needs.
    fn declare(&mut self, array: ArrayId) -> Vec<String> {
        if let Some(offsets) = &self.variables[array] {
            return offsets.iter().map(|&at| variable_name(array, at)).collect();
        }
        let size = self.program.array(array).size();
        if let Some((rows, starts)) = &mut self.thread {
            starts.insert(array, *rows);
            *rows += size;
        } else {
            self.starts[array] = self.rows;
            self.rows += size;
        }
        Vec::new()
    }

    fn define(&mut self, value: Value) {
        let op = self.program.op(value);
        if let (Op::Load(place), true) = (op, self.is_control[value]) {
            let address = whole(&self.tables.address(self.program, place, Use::Whole));
            self.line(format!("let {} = wholes[{address}];", whole_name(value)));
        }
        if !self.is_operand[value] {
            return;
        }
        let expression = match *op {
            Op::Load(ref place) if self.varies[value] => self.element(place),
            Op::Load(ref place) => {
                let address = self.tables.address(self.program, place, Use::Real);
                format!("reals[{}]", whole(&address))
            }
            Op::Unary(op, x) => format!("{}({})", function_name(op), self.real(x)),
            Op::Binary(op, x, y) => {
                let is_special = |x| self.program.data_satisfies(x, f64::is_finite) == Some(false);
                let by_bits = op.is_comparison() && (x == y || is_special(x) || is_special(y));
                let (x, y) = (self.real(x), self.real(y));
                match op {
                    Binary::Less if by_bits => format!("f32(exactly_less({x}, {y}))"),
                    Binary::LessOrEqual if by_bits => {
                        format!("f32(exactly_less_or_equal({x}, {y}))")
                    }
                    Binary::Equal if by_bits => format!("f32(exactly_equal({x}, {y}))"),
                    Binary::Add => format!("{x} + {y}"),
                    Binary::Sub => format!("{x} - {y}"),
                    Binary::Mul => format!("{x} * {y}"),
                    Binary::MulOrZero => format!("mul_or_zero({x}, {y})"),
                    Binary::DigammaStep => format!("digamma_step({x}, {y})"),
                    Binary::Div => format!("{x} / {y}"),
                    Binary::Pow => format!("power({x}, {y})"),
                    Binary::Less => format!("f32({x} < {y})"),
                    Binary::LessOrEqual => format!("f32({x} <= {y})"),
                    Binary::Equal => format!("f32({x} == {y})"),
                }
            }
            Op::Select(test, x, y) => {
                let [test, x, y] = [test, x, y].map(|value| self.real(value));
                format!("select({y}, {x}, {test} != 0f)")
            }
            _ => unreachable!("a lockstep program has no other definitions"),
        };
        self.line(format!("let {} = {expression};", self.real(value)));
    }

    /// The chain's first row of an array.
    fn start(&self, array: ArrayId) -> usize {
        match self.program.array(array).role {
            Role::Input(start) => start,
            Role::Output(start) => self.inputs + start,
            _ => self.starts[array],
        }
    }

    fn element(&self, place: &Place) -> String {
        let own = (self.thread.as_ref()).and_then(|(_, starts)| starts.get(&place.array));
        let (base, start) = own.map_or(("", self.start(place.array)), |&start| ("own + ", start));
        let address = self.program.address(place, start);
        match self.variables[place.array] {
            Some(_) => variable_name(place.array, address.base),
            None => format!("work[at({base}{}, chain)]", whole(&address)),
        }
    }

    fn real(&self, value: Value) -> String {
        match *self.program.op(value) {
            Op::Constant(bits) => match f64::from_bits(bits) as f32 {
                x if x.is_finite() => format!("({x:e}f)"),
                x => format!("from_bits({}u)", x.to_bits()),
            },
            Op::Counter => format!("f32({})", whole_name(value)),
            _ => format!("v{}", value.0),
        }
    }

    fn line(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }
}

fn whole(sum: &Affine) -> String {
    let terms = sum.terms.iter().map(|(&value, &weight)| match weight {
        1 => format!(" + {}", whole_name(value)),
        _ => format!(" + {} * {}u", whole_name(value), weight as u32),
    });
    format!("{}u{}", sum.base as u32, terms.collect::<String>())
}

fn whole_name(value: Value) -> String {
    format!("w{}", value.0)
}

fn variable_name(array: ArrayId, offset: i64) -> String {
    format!("a{}_{offset}", array.0)
}

fn function_name(op: Unary) -> &'static str {
    match op {
        Unary::Neg => "-",
        Unary::Abs => "abs",
        Unary::Floor => "floor",
        Unary::Sqrt => "square_root",
        Unary::Exp => "exp",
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
