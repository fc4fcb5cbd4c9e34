//! Fits q and r of [`manychain_density::hierarchy`] to pooled points, one coordinate at a time.
//!
//! With g the gradient in u, the likelihood's share of it is h = g + (u − μ)/σ². By Stein's
//! identity, cov(g, h) is the likelihood's curvature with all other parameters held fixed, and
//! cov(g, u) is −1. So h is regressed on u with g as the instrument. For a normal likelihood that is
//! exact at any points, converged or not.

use manychain_density::hierarchy::Form;

/// Rounds of weighting each point by the conditional variance of u.
const REWEIGHTINGS: usize = 3;
/// A likelihood with less than this share of the prior's precision, at every point, is left out.
const NEGLIGIBLE: f64 = 0.01;

/// q and r of one coordinate. `None` stands for the coordinate as it is written.
pub type Centring = Option<(f64, f64)>;

/// One coordinate at one point.
#[derive(Clone, Copy)]
pub struct Site {
    pub form: Form,
    pub location: f64,
    pub scale: f64,
}

impl Site {
    /// The program's own coordinate is the first of these, plus the second times z.
    pub fn map(self, centring: Centring) -> (f64, f64) {
        let Some((q, r)) = centring else {
            return (0.0, 1.0);
        };
        let (variance, scale) = (self.scale * self.scale, self.scale);
        let kappa = 1.0 / (1.0 + q * variance);
        match self.form {
            Form::Centred => (
                kappa * (self.location + r * variance),
                scale.abs() * kappa.sqrt(),
            ),
            Form::NonCentred => (kappa * r * scale, kappa.sqrt()),
        }
    }

    pub fn standardised(self, centring: Centring, x: f64) -> f64 {
        let (mean, deviation) = self.map(centring);
        (x - mean) / deviation
    }
}

/// A site with the program's own coordinate there, and the gradient in that.
#[derive(Clone, Copy)]
pub struct Observation {
    pub site: Site,
    pub x: f64,
    pub gradient: f64,
}

pub fn fit(seen: &[Observation]) -> (f64, f64) {
    let terms = Vec::from_iter(seen.iter().filter_map(|one| {
        let Site {
            form,
            location,
            scale,
        } = one.site;
        let (u, g) = match form {
            Form::Centred => (one.x, one.gradient),
            Form::NonCentred => (one.x * scale, one.gradient / scale),
        };
        let variance = scale * scale;
        let h = g + (u - location) / variance;
        (h + variance).is_finite().then_some([variance, u, g, h])
    }));
    let (mut q, mut r) = (0.0, 0.0);
    let origin = terms.first().map_or(0.0, |first| first[1]);
    for _ in 0..REWEIGHTINGS {
        let mut sums = [0.0; 6];
        for &[variance, u, g, h] in &terms {
            let (weight, u) = (variance / (1.0 + q * variance), u - origin);
            for (sum, term) in sums.iter_mut().zip([1.0, u, g, h, g * u, g * h]) {
                *sum += weight * term;
            }
        }
        let [_, u, g, h, gu, gh] = sums.map(|sum| sum / sums[0]);
        // Chains that are still arriving raise both covariances. Only noise brings this one near 0.
        q = ((gh - g * h) / (g * u - gu).max(1.0)).max(0.0);
        r = h + q * (u + origin);
    }
    let matters = terms.iter().any(|[variance, ..]| q * variance > NEGLIGIBLE);
    match matters && ((q + r.abs()) as f32).is_finite() {
        true => (q, r),
        false => (0.0, 0.0),
    }
}

/// The mean of 1 − κ.
pub fn degree(sites: &[Site], q: f64) -> f64 {
    let ratios = sites.iter().map(|site| q * site.scale * site.scale);
    ratios
        .map(|ratio| (ratio / (1.0 + ratio)).max(0.0))
        .sum::<f64>()
        / sites.len() as f64
}

/// The correlation ρ between the coordinates that two centrings give.
#[derive(Clone, Copy, Default)]
pub struct Correlation {
    origin: Option<(f64, f64)>,
    sums: [f64; 6],
}

impl Correlation {
    pub fn add(&mut self, a: f64, b: f64) {
        if (a + b).is_finite() {
            let origin = self.origin.get_or_insert((a, b));
            let (a, b) = (a - origin.0, b - origin.1);
            (self.sums.iter_mut().zip([1.0, a, b, a * a, b * b, a * b]))
                .for_each(|(sum, term)| *sum += term);
        }
    }

    /// 1/ρ² − 1. If the second is independent of the other parameters, then its sum over a group is
    /// about the factor by which the first slows the parameters of the scale.
    pub fn distance(&self) -> f64 {
        let [_, a, b, aa, bb, ab] = self.sums.map(|sum| sum / self.sums[0]);
        ((aa - a * a) * (bb - b * b) / (ab - a * b).powi(2) - 1.0).max(0.0)
    }
}

/// See [`Correlation::distance`].
pub fn distance(seen: &[Observation], centrings: [Centring; 2]) -> f64 {
    let mut correlation = Correlation::default();
    for one in seen {
        let [a, b] = centrings.map(|own| one.site.standardised(own, one.x));
        correlation.add(a, b);
    }
    correlation.distance()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Points far from equilibrium, under the likelihood exp(3u − u²).
    fn points(form: Form) -> Vec<Observation> {
        let point = |nth: usize| {
            let (scale, u) = ((nth as f64).sin().exp(), 9.0 * (2.0 * nth as f64).cos());
            let location = if form == Form::Centred {
                (3.0 * nth as f64).sin()
            } else {
                0.0
            };
            let g = 3.0 - 2.0 * u - (u - location) / (scale * scale);
            let factor = if form == Form::Centred { 1.0 } else { scale };
            let site = Site {
                form,
                location,
                scale,
            };
            Observation {
                site,
                x: u / factor,
                gradient: g * factor,
            }
        };
        (0..50).map(point).collect()
    }

    #[test]
    fn a_normal_likelihood_is_found_from_any_points() {
        for form in [Form::Centred, Form::NonCentred] {
            let (q, r) = fit(&points(form));
            assert!(
                (q - 2.0).abs() < 1e-12 && (r - 3.0).abs() < 1e-12,
                "{q}, {r}"
            );
        }
    }

    #[test]
    fn only_another_centring_is_at_a_distance() {
        let (seen, flat) = (points(Form::NonCentred), Some((0.0, 0.0)));
        assert!(distance(&seen, [None, flat]) < 1e-12);
        assert!(distance(&seen, [None, Some((2.0, 3.0))]) > 0.1);
    }
}
