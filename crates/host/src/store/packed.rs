//! A run in about half the memory, with no loss, for a caller that holds thousands.

use super::contents::Run;
use super::summary::Summary;
use super::traces::Traces;
use crate::table::Table;

/// Its traces must be in memory.
pub struct PackedRun<C> {
    /// Its tables are empty.
    run: Run<C>,
    tables: Vec<Packed>,
}

enum Packed {
    /// Each value with the number of times that it is repeated.
    Stretches(Vec<(f64, usize)>),
    Single(Vec<f32>),
    Double(Table),
}

impl Packed {
    fn new(table: Table) -> Packed {
        let stretches = table.chunk_by(|a, b| a.to_bits() == b.to_bits());
        let most = table.len() / 16;
        if stretches.clone().nth(most).is_none() {
            return Packed::Stretches(stretches.map(|same| (same[0], same.len())).collect());
        }
        let is_exact = |x: &f64| f64::from(*x as f32) == *x;
        match table.iter().fold(true, |all, x| all & is_exact(x)) {
            true => Packed::Single(table.iter().map(|&x| x as f32).collect()),
            false => Packed::Double(table),
        }
    }

    fn table(&self) -> Table {
        let repeated = |&(value, count): &(f64, usize)| std::iter::repeat_n(value, count);
        match self {
            Packed::Stretches(all) => Vec::from_iter(all.iter().flat_map(repeated)).into(),
            Packed::Single(values) => Vec::from_iter(values.iter().map(|&x| x.into())).into(),
            Packed::Double(table) => table.clone(),
        }
    }
}

fn tables(traces: &mut Traces) -> impl Iterator<Item = &mut Table> {
    (traces.quantities.iter_mut())
        .chain(&mut traces.latent)
        .chain(&mut traces.derived)
        .chain(&mut traces.statistics)
}

impl<C> PackedRun<C> {
    pub fn new(mut run: Run<C>) -> PackedRun<C> {
        let tables = tables(&mut run.traces).map(std::mem::take);
        PackedRun {
            tables: tables.map(Packed::new).collect(),
            run,
        }
    }

    pub fn summary(&self) -> &Summary {
        &self.run.summary
    }

    /// Lends the whole run. Any change to its draws is lost.
    pub fn unpacked<T>(&mut self, work: impl FnOnce(&mut Run<C>) -> T) -> T {
        (tables(&mut self.run.traces).zip(&self.tables))
            .for_each(|(table, packed)| *table = packed.table());
        let result = work(&mut self.run);
        tables(&mut self.run.traces).for_each(|table| *table = Table::default());
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_keeps_every_bit() {
        let of = |value: fn(f64) -> f64| Vec::from_iter((0..100).map(|at| value(at.into())));
        let bits = |values: &[f64]| Vec::from_iter(values.iter().map(|x| x.to_bits()));
        let zeros = of(|at| 0f64.copysign(at - 50.0));
        for values in [
            zeros,
            of(|at| at / 4.0),
            of(f64::sin),
            of(f64::acosh),
            vec![],
        ] {
            assert_eq!(
                bits(&Packed::new(values.clone().into()).table()),
                bits(&values)
            );
        }
    }
}
