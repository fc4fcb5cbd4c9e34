//! The flags that define the loop model, and the files that they name.

use super::{finite, not_negative};
use crate::cli::count;
use clap::{Args, ValueEnum};
use manychain_base::{Error, Result, input};
use manychain_host::store::Input;
use manychain_loops::read::{self, Features, Selection, Table};
use manychain_loops::{Anchors, Dynamics, Family, Grid, Parameters, Potts, Region, profiles};
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor};
use std::path::{Path, PathBuf};

#[derive(Args, Debug)]
pub struct InputArgs {
    /// Loops (BEDPE, HiCCUPS, Juicer, 3D-GNOME, WashU) or peaks (narrowPeak, BED): plain, gzip or xz
    input: PathBuf,
    /// The region, as in chr22:26250000-27250000 or 22:26.25M-27.25M
    #[arg(long)]
    region: Region,
    /// Beads in the region [default: one for 2 kb, from 50 to 10,000]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    beads: Option<usize>,
    /// The column of weights, counted from 1, or 0 for equal weights [default: from the file]
    #[arg(long, value_name = "N")]
    weight_column: Option<usize>,
    /// The columns of motif directions, one for each anchor, or 0 for none [default: from the file]
    #[arg(long, value_name = "N[,N]", value_delimiter = ',')]
    direction_columns: Vec<usize>,
    /// Leave out rows that weigh less
    #[arg(long, value_name = "W", default_value_t = 0.0, value_parser = not_negative)]
    pub min_weight: f64,
    /// The σ, in beads, of the Gaussian that smooths the input [default: N/300, at least 1.5]
    #[arg(long, value_name = "SIGMA", value_parser = not_negative)]
    smoothing: Option<f64>,
}

#[derive(Args, Debug, Serialize)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// The moves
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    dynamics: Dynamics,
    /// Extruders [default: one for two anchors, and at most one for five beads]
    #[arg(long, value_name = "K", value_parser = count, allow_negative_numbers = true)]
    extruders: Option<usize>,
    /// How strongly long loops are favoured
    #[arg(long, value_name = "F", default_value_t = 1.0, value_parser = finite, allow_negative_numbers = true)]
    fold: f64,
    /// How strongly anchors hold an extruder's legs
    #[arg(long, value_name = "B", default_value_t = 1.0, value_parser = finite, allow_negative_numbers = true)]
    bind: f64,
    /// Further extruders, of a second family
    #[arg(long, value_name = "K", value_parser = count, allow_negative_numbers = true)]
    second_extruders: Option<usize>,
    /// As --fold, for the second family
    #[arg(long, value_name = "F", default_value_t = 0.0, value_parser = finite, allow_negative_numbers = true)]
    #[arg(requires = "second_extruders")]
    second_fold: f64,
    /// Let loops interleave
    #[arg(long)]
    crossing: bool,
    /// Slide outwards only
    #[arg(long)]
    one_way: bool,
    /// Bind both legs to one input loop, and not each leg to any anchor
    #[arg(long)]
    pair_binding: bool,
    /// A further σ, in beads, by which --pair-binding blurs each input loop
    #[arg(long, value_name = "SIGMA", default_value_t = 2.0, value_parser = not_negative)]
    #[arg(requires = "pair_binding")]
    pair_blur: f64,
    /// Favour loops over beads that input loops span, and penalise them elsewhere
    #[arg(long)]
    contrast: bool,
    /// A bigWig or bedGraph whose signal holds legs. It may be repeated
    #[arg(long, value_name = "FILE")]
    track: Vec<PathBuf>,
    /// The strength of each --track in turn. Negative attracts [default: -N/10]
    #[arg(long, value_name = "R", value_parser = finite, allow_negative_numbers = true)]
    track_energy: Vec<f64>,
    /// A bigWig or bedGraph in proportion to which extruders load
    #[arg(long, value_name = "FILE")]
    loading: Option<PathBuf>,
    /// Give each bead an epigenetic state, with this coupling between bonded beads
    #[arg(long, value_name = "EPSILON", value_parser = finite, allow_negative_numbers = true)]
    potts: Option<f64>,
    /// The states that a bead can have
    #[arg(long, value_name = "Q", default_value_t = 3, requires = "potts")]
    states: usize,
    /// The share of attempts that change a state
    #[arg(long, value_name = "P", default_value_t = 0.5, requires = "potts")]
    state_moves: f64,
    /// The loops that bond beads
    #[arg(
        long,
        value_enum,
        default_value_t,
        ignore_case = true,
        requires = "potts"
    )]
    potts_loops: PottsLoops,
    /// A bigWig, bedGraph or BED of A and B compartments. A favours high states
    #[arg(long, value_name = "FILE", requires = "potts")]
    compartments: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum PottsLoops {
    /// Those that the extruders hold at the moment
    #[default]
    Dynamic,
    /// Those of the input
    Static,
}

/// Reads files, and keeps their hashes for the summary.
#[derive(Default)]
pub struct Files(pub Vec<Input>);

impl Files {
    fn read(&mut self, path: &Path) -> Result<Vec<u8>> {
        let stored = input::read(path)?;
        self.0.push(Input::new(path, &stored));
        Ok(stored)
    }

    pub fn table(&mut self, path: &Path) -> Result<Table> {
        Table::new(path, &self.read(path)?)
    }

    fn signal(&mut self, path: &Path, grid: &Grid) -> Result<Vec<f64>> {
        let fault = |error| Error::Input(format!("{}: {error}", path.display()));
        if let Some(sha256) = hash_of_bigwig(path).map_err(fault)? {
            self.0.push(Input {
                path: path.display().to_string(),
                sha256,
            });
            return read::read_bigwig(path, File::open(path).map_err(fault)?, grid);
        }
        let stored = self.read(path)?;
        let contents = input::unpack(path, &stored)?;
        match read::is_bigwig(&contents) {
            true => read::read_bigwig(path, Cursor::new(contents), grid),
            false => read::read_bedgraph(&Table::new(path, &contents)?, grid),
        }
    }
}

/// A bigWig may hold gigabytes, so it is in memory whole only if it is compressed or in a pipe.
fn hash_of_bigwig(path: &Path) -> std::io::Result<Option<String>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path)?);
    if !read::is_bigwig(reader.fill_buf()?) {
        return Ok(None);
    }
    let mut hash = Sha256::new();
    while !reader.fill_buf()?.is_empty() {
        hash.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(Some(
        hash.finalize()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
    ))
}

impl InputArgs {
    pub fn read(&self, files: &mut Files) -> Result<(Features, Grid, Anchors)> {
        let selection = Selection {
            weight_column: self.weight_column,
            direction_columns: self.direction_columns.clone(),
            min_weight: self.min_weight,
        };
        let features = read::read_features(&files.table(&self.input)?, &self.region, &selection)?;
        let mut grid = Grid::new(&self.region, self.beads)?;
        // Results then open beside the input, in any tool.
        grid.region.chromosome.clone_from(&features.chromosome);
        let mut anchors = Anchors::new(&features, &grid);
        anchors.smoothing = self.smoothing.unwrap_or(anchors.smoothing);
        if anchors.smoothing > grid.beads as f64 {
            return Err(Error::Input(format!(
                "--smoothing is in beads, and there are {}",
                grid.beads
            )));
        }
        Ok((features, grid, anchors))
    }
}

impl ModelArgs {
    pub fn parameters(
        &self,
        anchors: &Anchors,
        grid: &Grid,
        files: &mut Files,
    ) -> Result<Parameters> {
        let second = self.second_extruders.unwrap_or(0);
        let extruders =
            (self.extruders.unwrap_or(anchors.default_extruders())).saturating_add(second);
        let plain = anchors.parameters(extruders, self.fold, self.bind)?;
        let loading = self.loading.as_ref().map(|path| files.signal(path, grid));
        Ok(Parameters {
            second_family: Family {
                extruders: second,
                folding: self.second_fold * anchors.folding_scale(extruders),
            },
            pairs: (self
                .pair_binding
                .then(|| anchors.pair_holds(self.pair_blur)))
            .transpose()?,
            contrast: (self.contrast.then(|| anchors.contrast(plain.binding))).transpose()?,
            tracks: self.tracks(anchors, grid, files)?,
            potts: (self
                .potts
                .map(|strength| self.potts(strength, anchors, grid, files)))
            .transpose()?,
            loading: loading
                .transpose()?
                .map(|signal| profiles::loading_chances(&signal)),
            crossing: self.crossing,
            dynamics: self.dynamics,
            one_way: self.one_way,
            ..plain
        })
    }

    fn tracks(
        &self,
        anchors: &Anchors,
        grid: &Grid,
        files: &mut Files,
    ) -> Result<Option<Vec<f64>>> {
        if ![0, self.track.len()].contains(&self.track_energy.len()) {
            return Err(Error::Input(format!(
                "give --track-energy once for each --track, or not at all: there are {} and {}",
                self.track_energy.len(),
                self.track.len()
            )));
        }
        let mut energies = vec![0.0; grid.beads];
        for (nth, path) in self.track.iter().enumerate() {
            let strength = self
                .track_energy
                .get(nth)
                .copied()
                .unwrap_or(-0.1 * grid.beads as f64);
            let shares = profiles::binding_shares(&files.signal(path, grid)?, anchors.smoothing);
            let shares = shares.ok_or_else(|| {
                Error::Input(format!(
                    "{}: a --track must be positive somewhere in the region",
                    path.display()
                ))
            })?;
            energies
                .iter_mut()
                .zip(shares)
                .for_each(|(sum, share)| *sum += strength * share);
        }
        Ok((!self.track.is_empty()).then_some(energies))
    }

    fn potts(
        &self,
        strength: f64,
        anchors: &Anchors,
        grid: &Grid,
        files: &mut Files,
    ) -> Result<Potts> {
        let is_static = self.potts_loops == PottsLoops::Static;
        if is_static {
            anchors.require_loops("--potts-loops static")?;
        }
        Ok(Potts {
            strength,
            states: self.states,
            field: match &self.compartments {
                Some(path) => {
                    profiles::compartment_field(&files.signal(path, grid)?, anchors.smoothing)
                }
                None => vec![0.0; grid.beads],
            },
            fixed_loops: is_static.then(|| anchors.pairs.keys().copied().collect()),
            share: self.state_moves,
        })
    }
}
