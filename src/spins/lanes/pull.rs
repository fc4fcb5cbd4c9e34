//! Two ways to sum small integer weights over a site's neighbours, for 64 chains at once.
//!
//! Both give the site's *downward* weight: that of the terms which favour its spin being down.
//! Bytes wrap and carry on the way, and the result fits.

use super::bonds::Bonds;
use super::{LANES, Row};
use crate::spins::graph::Graph;
use fearless_simd::{Simd, prelude::*, u8x32, u8x64, u16x16, u16x32, u32x16};
use std::ops::Range;

/// With fewer bonds for each site, keeping [`Nibbles`] costs more than it saves.
const LEAST_COUNTED_DEGREE: usize = 10;

pub trait Pull: Send + Sync + 'static {
    /// Its own copy of a group's spins.
    type Copy;

    fn blank_copy(&self) -> Self::Copy;

    fn update<S: Simd>(&self, simd: S, copy: &mut Self::Copy, sites: Range<usize>, rows: &[Row]);

    /// Writes the downward weight of each site.
    fn weigh<'a, S: Simd>(
        &self,
        simd: S,
        sites: Range<usize>,
        rows: &[Row],
        copy: &Self::Copy,
        weights: impl Iterator<Item = &'a mut Row>,
    );
}

/// A byte, four times over: vectors are filled from words at less cost than from bytes.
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

/// A site's downward weight when every neighbour is up.
fn upright(graph: &Graph, site: usize) -> i64 {
    (graph.reach(site) + graph.upright_field(site)) / 2
}

/// For any weights that fit in a byte.
pub struct Weighted {
    upright: Vec<Repeated>,
    bonds: Bonds<Row, Repeated, 2>,
}

impl Weighted {
    pub fn new(graph: &Graph) -> Weighted {
        let sites = 0..graph.sites();
        Weighted {
            upright: sites
                .map(|site| Repeated::new(upright(graph, site)))
                .collect(),
            bonds: Bonds::new(graph, 0, |other, weight| (other, Repeated::new(weight))),
        }
    }
}

impl Pull for Weighted {
    type Copy = ();

    fn blank_copy(&self) {}

    #[inline(always)]
    fn update<S: Simd>(&self, _: S, _: &mut (), _: Range<usize>, _: &[Row]) {}

    #[inline(always)]
    fn weigh<'a, S: Simd>(
        &self,
        simd: S,
        sites: Range<usize>,
        rows: &[Row],
        _: &(),
        weights: impl Iterator<Item = &'a mut Row>,
    ) {
        let sites = self.upright[sites.clone()]
            .iter()
            .zip(self.bonds.of(sites, rows));
        for ((upright, runs), weight) in sites.zip(weights) {
            let mut downward = upright.splat(simd);
            for ([first, second], [a, b]) in runs {
                downward -=
                    (first.load(simd) & a.splat(simd)) + (second.load(simd) & b.splat(simd));
            }
            downward.store_array(&mut weight.0);
        }
    }
}

/// A site of 64 chains in half the space of a [`Row`], each spin as 0 or 1. The first 32 chains
/// have the lower half of each byte.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Nibbles([u8; LANES / 2]);

/// For many couplings of one size, which need only be counted.
///
/// Its table has a blank entry, then each site's spins, and then, if couplings come in both
/// signs, their opposites.
pub struct Counted {
    /// The coupling of the bonds that point at spins. The others have its negative.
    coupling: i64,
    /// How far the opposites are from the spins, or 0 if there are none.
    opposites: usize,
    /// Each site's downward weight at a count of 0.
    bases: Vec<Repeated>,
    bonds: Bonds<Nibbles, (), 8>,
}

impl Counted {
    /// `None` if it does not suit the graph.
    pub fn new(graph: &Graph) -> Option<Counted> {
        let (sites, &coupling) = (graph.sites(), graph.couplings.first()?);
        let is_uniform = (graph.couplings.iter()).all(|other| other.abs() == coupling.abs());
        if !is_uniform || graph.couplings.len() < LEAST_COUNTED_DEGREE * sites {
            return None;
        }
        let base = |site| {
            let couplings = graph.couplings[graph.bonds(site)].iter();
            let opposed: i64 = couplings.filter(|&&other| other != coupling).sum();
            Repeated::new(upright(graph, site) - opposed)
        };
        let entry = |other, weight| 1 + other + usize::from(weight != coupling) * sites;
        Some(Counted {
            coupling,
            opposites: usize::from(graph.couplings.contains(&-coupling)) * sites,
            bases: (0..sites).map(base).collect(),
            bonds: Bonds::new(graph, 0, |other, weight| (entry(other, weight), ())),
        })
    }
}

impl Pull for Counted {
    type Copy = Vec<Nibbles>;

    fn blank_copy(&self) -> Vec<Nibbles> {
        vec![Nibbles::default(); 1 + self.bases.len() + self.opposites]
    }

    #[inline(always)]
    fn update<S: Simd>(&self, simd: S, copy: &mut Vec<Nibbles>, sites: Range<usize>, rows: &[Row]) {
        for (offset, inversion) in [(0, 0), (self.opposites, 0x11)] {
            for (entry, row) in copy[1 + offset + sites.start..]
                .iter_mut()
                .zip(&rows[sites.clone()])
            {
                let (lower, upper) = row.load(simd).split();
                (((lower & 0x01) | (upper & 0x10)) ^ inversion).store_array(&mut entry.0);
            }
            if self.opposites == 0 {
                break;
            }
        }
    }

    #[inline(always)]
    fn weigh<'a, S: Simd>(
        &self,
        simd: S,
        sites: Range<usize>,
        _: &[Row],
        copy: &Vec<Nibbles>,
        weights: impl Iterator<Item = &'a mut Row>,
    ) {
        let coupling = u16x32::splat(simd, self.coupling as u16);
        let sites = self.bases[sites.clone()]
            .iter()
            .zip(self.bonds.of(sites, copy));
        for ((base, runs), weight) in sites.zip(weights) {
            let (mut both, mut upper) = (u16x16::splat(simd, 0), u16x16::splat(simd, 0));
            for (entries, _) in runs {
                let mut counts = u8x32::splat(simd, 0);
                for entry in entries {
                    counts += u8x32::load_array_ref(simd, &entry.0);
                }
                let counts: u16x16<S> = counts.bitcast();
                both += counts;
                upper += (counts >> 4) & 0x0f0f;
            }
            let counts = (both - (upper << 4)).combine(upper);
            let downward = base.splat(simd).bitcast::<u16x32<S>>() - counts * coupling;
            downward.to_bytes().store_array(&mut weight.0);
        }
    }
}
