//! Packs the data that a loop reads at each trip into one record, for loads of four numbers at once.

use crate::memory::{Affine, Tables};
use crate::program::ode::BoundedOde;
use crate::program::*;
use std::collections::HashMap;
use std::sync::Arc;

/// Whole numbers up to this are exact in f32.
const MAX_WHOLE: f64 = (1 << 24) as f64;

/// Evenly spaced numbers of an array, one for each record.
#[derive(Clone)]
struct Column {
    data: Arc<[f64]>,
    first: i64,
    step: i64,
    length: usize,
}

impl PartialEq for Column {
    fn eq(&self, other: &Column) -> bool {
        let place = |column: &Column| {
            (
                column.data.as_ptr(),
                column.first,
                column.step,
                column.length,
            )
        };
        place(self) == place(other)
    }
}

/// The data of all the functions of a shader.
#[derive(Default)]
pub(super) struct Data {
    pub tables: Tables,
    /// The most scalars in the state of a scan.
    pub max_order: usize,
    /// In the order of their numbers.
    pub solvers: Vec<Arc<BoundedOde>>,
    /// The first vector of each table of records, and its columns.
    packed: Vec<(usize, Vec<Column>)>,
}

/// Where a datum is: the index of its vector in `records`, and its component.
pub(super) type Fields = HashMap<Value, (Affine, usize)>;

impl Data {
    /// Packs the loads that are statements of the body itself, and so are made at every trip.
    pub fn pack(
        &mut self,
        program: &Program,
        counter: Value,
        trips: Option<usize>,
        body: &Block,
    ) -> Fields {
        let mut groups: Vec<(Affine, Vec<(Value, Column)>)> = Vec::new();
        for statement in body {
            if let Statement::Let(value) = *statement
                && let Some((record, column)) = column_of(program, value, counter, trips)
            {
                match (groups.iter_mut())
                    .find(|(other, all)| *other == record && all[0].1.length == column.length)
                {
                    Some((_, all)) => all.push((value, column)),
                    None => groups.push((record, vec![(value, column)])),
                }
            }
        }
        let mut fields = Fields::new();
        for (record, loads) in groups.into_iter().filter(|(_, loads)| loads.len() > 1) {
            let (first, columns) = self.table(loads.iter().map(|(_, column)| column));
            for (value, column) in &loads {
                let at = columns
                    .iter()
                    .position(|other| other == column)
                    .expect("the table has it");
                let terms = record
                    .terms
                    .iter()
                    .map(|(&term, weight)| (term, weight * columns.len().div_ceil(4) as i64));
                let vector = Affine {
                    base: (first + at / 4) as i64,
                    terms: terms.collect(),
                };
                fields.insert(*value, (vector, at % 4));
            }
        }
        fields
    }

    /// An earlier table with all these columns, or else a new one.
    fn table<'c>(
        &mut self,
        wanted: impl Iterator<Item = &'c Column> + Clone,
    ) -> (usize, &[Column]) {
        let found = self
            .packed
            .iter()
            .position(|(_, columns)| wanted.clone().all(|one| columns.contains(one)));
        let nth = found.unwrap_or_else(|| {
            let (columns, reals) = (Vec::from_iter(wanted.cloned()), &mut self.tables.reals);
            let pad = |reals: &mut Vec<f64>| reals.resize(reals.len().next_multiple_of(4), 0.0);
            pad(reals);
            let first = reals.len() / 4;
            for record in 0..columns[0].length as i64 {
                reals.extend(
                    columns
                        .iter()
                        .map(|one| one.data[(one.first + one.step * record) as usize]),
                );
                pad(reals);
            }
            self.packed.push((first, columns));
            self.packed.len() - 1
        });
        (self.packed[nth].0, &self.packed[nth].1)
    }
}

/// For a load of data that changes with the counter: the number of its record, and its column.
fn column_of(
    program: &Program,
    value: Value,
    counter: Value,
    trips: Option<usize>,
) -> Option<(Affine, Column)> {
    let Op::Load(place) = program.op(value) else {
        return None;
    };
    let array = program.array(place.array);
    let Role::Data(data) = &array.role else {
        return None;
    };
    (!array.whole || data.iter().all(|x| x.abs() <= MAX_WHOLE)).then_some(())?;
    let mut record = program.address(place, 0);
    let (first, step, data) = (
        std::mem::take(&mut record.base),
        *record.terms.get(&counter)?,
        data.clone(),
    );
    match trips {
        Some(length @ 1..) if record.terms.len() == 1 => {
            record.terms.insert(counter, 1);
            let ends = [first, first + step * (length as i64 - 1)];
            let is_inside = ends.iter().all(|end| (0..data.len() as i64).contains(end));
            is_inside.then_some((
                record,
                Column {
                    data,
                    first,
                    step,
                    length,
                },
            ))
        }
        // A table with an entry for each trip through a nest of loops.
        _ => (first == 0 && step == 1 && array.extents.len() == 1).then(|| {
            (
                record,
                Column {
                    length: data.len(),
                    data,
                    first,
                    step,
                },
            )
        }),
    }
}
