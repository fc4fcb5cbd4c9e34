//! The results as the text files of genomics, in genome coordinates.

use super::Findings;
use super::map::{Bins, ContactMap};
use crate::region::Grid;
use flate2::{Compression, write::GzEncoder};
use rayon::prelude::*;
use std::io::Write;

/// The most frequent loops go into the BEDPE file. The store has them all.
const MAX_LOOPS: usize = 100_000;
const TRACKS: [&str; 7] = [
    "legs",
    "left_legs",
    "right_legs",
    "coverage",
    "insulation",
    "stripes_upstream",
    "stripes_downstream",
];

type File = (String, Vec<u8>);

fn file(name: &str, header: String, rows: impl Iterator<Item = String>) -> File {
    let lines = std::iter::once(header).chain(rows).map(|line| line + "\n");
    (name.to_owned(), String::from_iter(lines).into_bytes())
}

fn interval(grid: &Grid, [start, end]: [u64; 2]) -> String {
    format!("{}\t{start}\t{end}", grid.region.chromosome)
}

/// Text for a cell of a table. A spreadsheet would run it as a formula if it began with one of
/// `=+-@`, also after a comma or semicolon at which it cuts the cell.
fn text_cell(text: &str) -> String {
    let mark = if text.starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    match text.contains([',', ';', '"']) {
        true => format!("\"{mark}{}\"", text.replace('"', "\"\"")),
        false => format!("{mark}{text}"),
    }
}

/// The map on bins that count from the chromosome's start, as those of a Hi-C map do.
pub fn for_cooler(
    grid: &Grid,
    map: &ContactMap,
    resolution: u64,
    go_on: super::GoOn,
) -> Option<[File; 2]> {
    let region = &grid.region;
    let numbers = region.start / resolution..region.end.div_ceil(resolution);
    let sizes = format!("{}\t{}\n", region.chromosome, numbers.end * resolution);
    let bins = Vec::from_iter(numbers.map(|nth| [nth * resolution, (nth + 1) * resolution]));
    let cells = map.binned(&Bins::new(grid, &bins));
    let names = Vec::from_iter(bins.iter().map(|&bin| interval(grid, bin)));
    // A gzip file may have many members, so each row is compressed by itself.
    let member = |(row, cells): (usize, &[f32])| {
        let mut text = Vec::new();
        for (other, contact) in names.iter().zip(cells).skip(row) {
            writeln!(text, "{}\t{other}\t{contact:.4e}", names[row])?;
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&text).and_then(|()| encoder.finish())
    };
    let members = cells
        .par_chunks(bins.len())
        .enumerate()
        .map(|row| go_on().then(|| member(row)));
    let members = members
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .collect::<std::io::Result<Vec<_>>>()
        .expect("memory takes any bytes");
    Some([
        ("contacts.bg2.gz".to_owned(), members.concat()),
        ("contacts.chrom.sizes".to_owned(), sizes.into_bytes()),
    ])
}

impl Findings<'_> {
    pub(super) fn files(&self) -> Vec<File> {
        let mut files = self.track_files();
        files.push(self.loop_file());
        files.extend(self.boundary_file());
        files.extend(self.get("decay").map(|[values, errors]| {
            let size = self.study.grid.bead_size();
            let row = |apart: usize| {
                format!(
                    "{:.0}\t{}\t{}",
                    apart as f64 * size,
                    values[apart],
                    errors[apart]
                )
            };
            file(
                "decay.tsv",
                "base_pairs\tcontact\tcontact_se".into(),
                (0..values.len()).map(row),
            )
        }));
        files
    }

    fn bead(&self, bead: usize) -> String {
        interval(&self.study.grid, self.study.grid.interval_of(bead))
    }

    /// A bedGraph for each track, and one table of them all with their errors.
    fn track_files(&self) -> Vec<File> {
        let beads = self.study.grid.beads;
        let plain = |name: &str| Some((name.to_owned(), self.get(name)?.map(<[f32]>::to_vec)));
        let mut tracks = Vec::from_iter(TRACKS.into_iter().filter_map(plain));
        if let Some(both) = self.get("states") {
            let states = both[0].len() / beads;
            let of = |state: usize| {
                both.map(|all| all[state..].iter().step_by(states).copied().collect())
            };
            tracks.extend((0..states).map(|state| (format!("state_{state}"), of(state))));
        }
        let bedgraph = |(name, [values, _]): &(String, [Vec<f32>; 2])| {
            let known = (0..beads).filter(|&bead| values[bead].is_finite());
            let rows = known.map(|bead| format!("{}\t{}", self.bead(bead), values[bead]));
            file(
                &format!("{name}.bedGraph"),
                format!("track type=bedGraph name={name}"),
                rows,
            )
        };
        let names = String::from_iter(
            tracks
                .iter()
                .map(|(name, _)| format!("\t{name}\t{name}_se")),
        );
        let chromosome = text_cell(&self.study.grid.region.chromosome);
        let row = |bead: usize| {
            let [start, end] = self.study.grid.interval_of(bead);
            let cells = tracks
                .iter()
                .flat_map(|(_, both)| both)
                .map(|all| format!("\t{}", all[bead]));
            format!("{chromosome}\t{start}\t{end}") + &String::from_iter(cells)
        };
        let table = file(
            "tracks.tsv",
            format!("chrom\tstart\tend{names}"),
            (0..beads).map(row),
        );
        tracks.iter().map(bedgraph).chain([table]).collect()
    }

    fn loop_file(&self) -> File {
        let [counts, errors] = self.get("count").expect("loops are always counted");
        let mut order = Vec::from_iter(0..counts.len());
        order.sort_by(|&a, &b| counts[b].total_cmp(&counts[a]));
        let row = |&nth: &usize| {
            let each = self.pool.loops[nth];
            let (left, right) = (self.bead(each.left), self.bead(each.right));
            format!("{left}\t{right}\t.\t{}\t.\t.\t{}", counts[nth], errors[nth])
        };
        let header = "#chrom1 start1 end1 chrom2 start2 end2 name score strand1 strand2 score_se";
        file(
            "loops.bedpe",
            header.replace(' ', "\t"),
            order.iter().take(MAX_LOOPS).map(row),
        )
    }

    fn boundary_file(&self) -> Option<File> {
        let [prominences, errors] = self.get("prominence")?;
        let row = |(nth, &bead): (usize, &usize)| {
            let (place, number) = (self.bead(bead), nth + 1);
            format!(
                "{place}\tboundary_{number}\t{}\t.\t{}",
                prominences[nth], errors[nth]
            )
        };
        let header = "#chrom start end name score strand score_se".replace(' ', "\t");
        Some(file(
            "boundaries.bed",
            header,
            self.boundaries.iter().enumerate().map(row),
        ))
    }
}
