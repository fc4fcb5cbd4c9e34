//! K-fold cross-validation of a program that has a pointwise `log_lik`.

use super::batch::{Batch, compile};
use crate::job::Job;
use crate::runner::Runner;
use manychain_base::ensemble::BLOCK;
use manychain_base::options::{Domain, Options};
use manychain_base::rng::Streams;
use manychain_base::variable::Variable;
use manychain_base::{Error, Result, options};
use manychain_host::report::number::{significant, within};
use manychain_host::report::table::bullet;
use manychain_host::run::Run;
use manychain_host::stats::{Verdict, list_names, mean};
use manychain_posterior::{Data, Model, Replay, data_seed, generating};
use serde_json::Value;

const LOG_LIK: &str = "log_lik";
const FOLDS: Domain = Domain("a whole number from 2", |x| x >= 2.0);

options! {
    /// How to split the rows of the data.
    pub struct CrossValidateOptions under "Folds" {
        /// The number of folds
        folds: usize = 10 => number("K", FOLDS),
        /// The variable of the data that counts the rows [default: the one that equals the length
        /// of log_lik]
        rows: Option<String> => value("NAME"),
        /// Hold out together the rows that have the same value of this variable
        group_by: Option<String> => value("NAME"),
    }
}

/// How well a model predicts rows that it was not fitted to.
#[derive(Clone, Debug, serde::Serialize)]
pub struct CrossValidation {
    /// The worst verdict of any fold.
    pub verdict: Verdict,
    /// What was wrong with the folds that did not converge.
    pub problems: Vec<String>,
    /// It decides the folds, so models that are to be compared should share it.
    pub seed: u64,
    /// The expected log pointwise predictive density: the sum of `pointwise`.
    pub elpd: f64,
    /// Its standard error over the rows, or over the groups of rows.
    pub se: f64,
    /// Its Monte Carlo standard error.
    pub mcse: f64,
    /// For each row, its log predictive density under the fit that left it out.
    pub pointwise: Vec<f64>,
    /// For each row, its fold, from 1.
    pub fold: Vec<usize>,
    /// For each row, the group that it was held out with, from 1. Without groups it is the row.
    pub group: Vec<usize>,
}

impl std::fmt::Display for CrossValidation {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (rows, folds) = (self.fold.len(), self.fold.iter().max().unwrap_or(&0));
        writeln!(out, "{rows} rows in {folds} folds, seed {}\n", self.seed)?;
        let [se, mcse] = [self.se, self.mcse].map(|error| significant(error, 2));
        writeln!(
            out,
            "elpd {}, se {se}, mcse {mcse}\n",
            within(self.elpd, Some(self.se / 10.0))
        )?;
        writeln!(
            out,
            "Verdict: {}",
            serde_json::json!(self.verdict).as_str().unwrap_or_default()
        )?;
        let mut lines = self.problems.iter().flat_map(|problem| bullet(problem));
        lines.try_for_each(|line| writeln!(out, "{line}"))
    }
}

struct Fold {
    verdict: Verdict,
    problems: Vec<String>,
    /// Of the rows that it holds out, in order.
    pointwise: Vec<f64>,
    mc_variance: f64,
}

fn refuse<T>(cause: String) -> Result<T> {
    Err(Error::Input(cause))
}

impl CrossValidateOptions {
    fn counter(&self, data: &Data, rows: usize) -> Result<String> {
        let counts = |name: &&String| data.0[*name].as_f64() == Some(rows as f64);
        let mut found = Vec::from_iter(data.0.keys().filter(counts));
        found.retain(|name| self.rows.as_ref().is_none_or(|given| given == *name));
        match (&found[..], &self.rows) {
            ([only], _) => Ok(only.to_string()),
            ([], Some(name)) => refuse(format!(
                "--rows: `log_lik` has {rows} elements, and the data has no `{name}` of that value"
            )),
            ([], None) => refuse(format!(
                "`log_lik` has {rows} elements, and no variable of the data has that value. Declare \
                 the number of rows as data"
            )),
            _ => refuse(format!(
                "{} are each {rows}. Say with --rows which of them counts the rows",
                list_names(&found)
            )),
        }
    }

    /// The unit of each row, from 0. A unit is held out whole.
    fn units(&self, data: &Data, rows: usize) -> Result<Vec<usize>> {
        let Some(name) = &self.group_by else {
            return Ok((0..rows).collect());
        };
        let Some((_, values)) = data.get(name).filter(|(found, _)| found.shape == [rows]) else {
            return refuse(format!(
                "--group-by: the data has no `{name}` with a number for each of the {rows} rows"
            ));
        };
        let mut distinct = values.clone();
        distinct.sort_unstable_by(f64::total_cmp);
        distinct.dedup();
        Ok(Vec::from_iter(
            values
                .iter()
                .map(|x| distinct.partition_point(|other| other < x)),
        ))
    }
}

/// Keeps the `kept` elements along every axis that has as many elements as there are rows.
fn subset(value: &Value, kept: &[usize], rows: usize) -> Value {
    let inner = |item: &Value| subset(item, kept, rows);
    match value {
        Value::Array(items) if items.len() == rows => {
            kept.iter().map(|&row| inner(&items[row])).collect()
        }
        Value::Array(items) => items.iter().map(inner).collect(),
        other => other.clone(),
    }
}

/// The `log_lik` of a model at a fit's draws: the replay, and the place among its derived scalars.
fn log_lik_of(model: Model, run: &Run) -> Result<(Replay, usize)> {
    let before = model.derived.iter().take_while(|one| one.name != LOG_LIK);
    let offset = before.map(Variable::size).sum();
    let replay = generating(model, &run.traces, run.summary.groups);
    replay
        .map(|replay| (replay, offset))
        .or_else(|cause| refuse(format!("the rows cannot be held out, since {cause}")))
}

/// Refuses a program in which a row's likelihood depends on the others. `fitted` is its `log_lik` for
/// the `kept` rows alone, and `whole` that for all, at the same draw.
fn check_independence(fitted: &[f64], whole: &[f64], kept: &[usize]) -> Result<()> {
    let differs =
        |&(&row, own): &(&usize, &f64)| (whole[row] - own).abs() > 1e-8 * (1.0 + own.abs());
    kept.iter().zip(fitted).find(differs).map_or(Ok(()), |(row, _)| {
        refuse(format!(
            "`log_lik[{}]` changes when other rows are left out, so the rows cannot be held out. \
             Centre or scale the data before the program reads it. The rows of a time series are \
             not independent",
            row + 1
        ))
    })
}

/// The log of the mean likelihood of each row that is `held` out, and the Monte Carlo variance of
/// their sum. `offset` is the place of `log_lik` among the derived scalars.
fn predict(replay: &Replay, offset: usize, held: &[usize]) -> Result<(Vec<f64>, f64)> {
    let groups = replay.groups();
    // For each row, the greatest log likelihood, and each group's sum relative to that.
    let mut sums = vec![(f64::MIN, vec![0.0; groups]); held.len()];
    let mut counts = vec![0.0; groups];
    replay.for_each_block(|first, derived| {
        (first..first + BLOCK).for_each(|chain| counts[chain % groups] += 1.0);
        for (&row, (top, sums)) in held.iter().zip(&mut sums) {
            for (chain, value) in (first..).zip(derived[offset + row]) {
                if value > *top {
                    let factor = (*top - value).exp();
                    sums.iter_mut().for_each(|sum| *sum *= factor);
                    *top = value;
                }
                sums[chain % groups] += (value - *top).exp();
            }
        }
    })?;
    let (draws, mut pointwise, mut shares) =
        (counts.iter().sum::<f64>(), Vec::new(), vec![0.0; groups]);
    for (top, sums) in sums {
        let average = sums.iter().sum::<f64>() / draws;
        pointwise.push(top + average.ln());
        // By the delta method, the error of log p̄ is that of p̄ over p̄.
        for ((share, sum), count) in shares.iter_mut().zip(sums).zip(&counts) {
            *share += sum / count / average;
        }
    }
    Ok((pointwise, variance(&shares) / groups as f64))
}

fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64
}

impl Runner {
    /// Fits the job's Stan program once for each fold, without that fold's rows, and scores those
    /// rows by the program's `log_lik`.
    pub fn cross_validate(
        &self,
        job: &Job,
        options: &CrossValidateOptions,
    ) -> Result<CrossValidation> {
        (&mut options.clone() as &mut dyn Options).validate()?;
        let batch = Batch::new(self, job)?.parameters_only();
        let (model, data) = (compile(job, batch.seed)?, batch.data()?);
        let log_lik = model
            .derived
            .iter()
            .find(|one| one.name == LOG_LIK && one.shape.len() == 1);
        let Some(rows) = log_lik.map(Variable::size) else {
            let cause = "cross-validation needs a vector `log_lik` in generated quantities, with the \
                         log likelihood of each row";
            return refuse(cause.to_owned());
        };
        let (counter, units) = (options.counter(&data, rows)?, options.units(&data, rows)?);
        let count = units.iter().max().map_or(0, |last| last + 1);
        if count < options.folds {
            let what = options.group_by.as_ref().map_or("rows", |_| "groups");
            return refuse(format!(
                "--folds: {count} {what} cannot make {} folds",
                options.folds
            ));
        }
        // Folds of equal size, shuffled by Fisher and Yates's method.
        let mut fold_of = Vec::from_iter((0..count).map(|unit| unit % options.folds));
        let mut stream = Streams::new(batch.seed).whole_run(u64::MAX);
        (1..count)
            .rev()
            .for_each(|last| fold_of.swap(last, stream.below(last as u32 + 1) as usize));
        let split = |fold| (0..rows).partition::<Vec<_>, _>(|&row| fold_of[units[row]] == fold);

        let batch = batch.sized_for(options.folds, data.to_json().len());
        let folds = batch.each(options.folds, |fold| {
            let (held, kept) = split(fold);
            let part = data
                .0
                .iter()
                .map(|(name, value)| (name.clone(), subset(value, &kept, rows)));
            let mut part = Data(part.collect());
            part.0[&counter] = kept.len().into();
            let name = format!(
                "the data without fold {}, where {counter} is {}",
                fold + 1,
                kept.len()
            );
            let training = batch.job(fold, name.into(), Some(part.to_json()));
            let run = batch.fit(&training)?;
            let summary = &run.summary;
            if summary.stop.is_early() {
                return Err(Error::Interrupted(
                    "a signal or the time limit stopped the folds".to_owned(),
                ));
            }
            let at_draws = |job| log_lik_of(compile(job, data_seed(&summary.settings))?, &run);
            let ((own, start), (whole, offset)) = (at_draws(&training)?, at_draws(job)?);
            check_independence(
                &own.first_draw()?[start..],
                &whole.first_draw()?[offset..],
                &kept,
            )?;
            let (pointwise, mc_variance) = predict(&whole, offset, &held)?;
            let problems = summary
                .problems
                .iter()
                .filter(|_| summary.verdict != Verdict::Converged);
            Ok(Fold {
                verdict: summary.verdict,
                problems: problems
                    .map(|one| format!("Fold {}: {}", fold + 1, one.message))
                    .collect(),
                pointwise,
                mc_variance,
            })
        })?;
        let folds = folds.into_iter().collect::<Result<Vec<_>>>()?;
        let (mut pointwise, mut by_unit) = (vec![0.0; rows], vec![0.0; count]);
        for (nth, fold) in folds.iter().enumerate() {
            for (row, &density) in split(nth).0.into_iter().zip(&fold.pointwise) {
                pointwise[row] = density;
                by_unit[units[row]] += density;
            }
        }
        let has = |verdict: &Verdict| folds.iter().any(|fold| fold.verdict == *verdict);
        let worst = [Verdict::NotConverged, Verdict::Drifting]
            .into_iter()
            .find(has);
        Ok(CrossValidation {
            verdict: worst.unwrap_or(Verdict::Converged),
            problems: folds
                .iter()
                .flat_map(|fold| fold.problems.clone())
                .collect(),
            seed: batch.seed,
            elpd: pointwise.iter().sum(),
            se: (count as f64 * variance(&by_unit)).sqrt(),
            mcse: folds
                .iter()
                .map(|fold| fold.mc_variance)
                .sum::<f64>()
                .sqrt(),
            fold: units.iter().map(|&unit| fold_of[unit] + 1).collect(),
            group: units.iter().map(|unit| unit + 1).collect(),
            pointwise,
        })
    }
}
