//! Two ways to sum small integer weights over a site's neighbours, for 64 chains at once.
//!
//! Both give the site's *downward* weight: that of the terms which favour its spin being down.
//! Intermediate sums may wrap or carry between bytes, but the result fits in one.

use super::bonds::Bonds;
use super::site::{Nibbles, Row, Site};
use crate::graph::Graph;
use fearless_simd::{Simd, prelude::*, u8x32, u8x64, u16x16, u16x32, u32x16};
use std::iter::zip;
use std::ops::Range;

/// With fewer bonds for each site, unpacking [`Nibbles`] costs more than it saves.
const MIN_COUNTED_DEGREE: usize = 10;

/// A nibble counts this many neighbours at a time.
const COUNTED_RUN: usize = 8;

pub trait FieldSum: Send + Sync + 'static {
    type Site: Site;

    /// Writes the downward weight of each of `sites`.
    fn sum<S: Simd>(&self, simd: S, sites: Range<usize>, spins: &[Self::Site], weights: &mut [Row]);
}

/// A byte repeated in a word, since a word is cheaper to broadcast than a byte.
#[derive(Clone, Copy, Default)]
pub struct Repeated(u32);

impl Repeated {
    pub fn new(byte: i64) -> Repeated {
        Repeated(u32::from_ne_bytes([byte as u8; 4]))
    }

    #[inline(always)]
    pub fn splat<S: Simd>(self, simd: S) -> u8x64<S> {
        u32x16::splat(simd, self.0).to_bytes()
    }
}

/// Each site's downward weight when every neighbour is up.
fn all_up(graph: &Graph) -> Vec<Repeated> {
    let weight = |site| Repeated::new((graph.field_bound(site) + graph.all_up_field(site)) / 2);
    (0..graph.sites()).map(weight).collect()
}

/// For any weights that fit in a byte.
pub struct Weighted {
    all_up: Vec<Repeated>,
    bonds: Bonds<Row, Repeated, 2>,
}

impl Weighted {
    pub fn new(graph: &Graph) -> Weighted {
        Weighted {
            all_up: all_up(graph),
            bonds: Bonds::new(graph, Repeated::new),
        }
    }
}

impl FieldSum for Weighted {
    type Site = Row;

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, sites: Range<usize>, spins: &[Row], weights: &mut [Row]) {
        let sites = zip(&self.all_up[sites.clone()], self.bonds.of(sites, spins));
        for ((all_up, runs), weight) in sites.zip(weights) {
            let mut downward = all_up.splat(simd);
            for ([first, second], [a, b]) in runs {
                downward -=
                    (first.load(simd) & a.splat(simd)) + (second.load(simd) & b.splat(simd));
            }
            *weight = Row::new(downward);
        }
    }
}

/// For many couplings of one value, which need only be counted.
pub struct Counted {
    all_up: Vec<Repeated>,
    coupling: i64,
    bonds: Bonds<Nibbles, (), COUNTED_RUN>,
}

impl Counted {
    /// `None` unless the graph is dense, and all its couplings are equal.
    pub fn new(graph: &Graph) -> Option<Counted> {
        let &coupling = graph.couplings.first()?;
        let suits = graph.couplings.len() >= MIN_COUNTED_DEGREE * graph.sites()
            && graph.couplings.iter().all(|&other| other == coupling);
        suits.then(|| Counted {
            all_up: all_up(graph),
            coupling,
            bonds: Bonds::new(graph, |_| ()),
        })
    }
}

impl FieldSum for Counted {
    type Site = Nibbles;

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, sites: Range<usize>, spins: &[Nibbles], weights: &mut [Row]) {
        let coupling = u16x32::splat(simd, self.coupling as u16);
        let sites = zip(&self.all_up[sites.clone()], self.bonds.of(sites, spins));
        for ((all_up, runs), weight) in sites.zip(weights) {
            let (mut both, mut upper) = (u16x16::splat(simd, 0), u16x16::splat(simd, 0));
            for (neighbours, _) in runs {
                let mut counts = u8x32::splat(simd, 0);
                for neighbour in neighbours {
                    counts += neighbour.packed(simd);
                }
                let counts: u16x16<S> = counts.bitcast();
                both += counts;
                upper += (counts >> 4) & 0x0f0f;
            }
            let counts = (both - (upper << 4)).combine(upper);
            let downward = all_up.splat(simd).bitcast::<u16x32<S>>() - counts * coupling;
            *weight = Row::new(downward.to_bytes());
        }
    }
}
