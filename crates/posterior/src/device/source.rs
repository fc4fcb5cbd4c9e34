//! Assembles a sampler's shader from the kernels in `shaders/` and a model's generated functions.

use super::layout::ShaderParts;
use super::plan::GpuPlan;
use crate::compiled::{Programs, Routine};
use crate::kernel;
use crate::metric::{MAX_DENSE, MAX_RANK};
use manychain_density::wgsl::{Arranged, Layout, Shader};
use manychain_shaders as shaders;
use std::collections::HashMap;

/// A model's functions. The density with its gradient comes first, since it reads the most data.
pub struct Functions {
    pub layout: Layout,
    pub routines: Vec<Routine>,
    pub shader: Shader,
    /// What [`Shader::lift_literals`] gave, if it was called.
    pub literals: [u32; 2],
}

impl Functions {
    /// `routines` are those besides the density with its gradient and a snapshot.
    pub fn new(
        programs: &Programs,
        plan: &GpuPlan,
        routines: &[Routine],
        first_row: usize,
        is_double: bool,
    ) -> Functions {
        let routines = [&[Routine::DensityAndGradient, Routine::Observe], routines].concat();
        let further = Vec::from_iter(routines[2..].iter().map(|&routine| match routine {
            Routine::Gradient => plan.density_and_gradient.output_only(),
            _ => Arranged::new(programs.get(routine), plan.sorted_for),
        }));
        let in_variables =
            plan.counts.in_variables && further.iter().all(Arranged::has_fixed_places);
        let layout = Layout {
            threads: plan.threads,
            is_double,
            inputs: programs.dimension,
            first_row,
            in_variables,
        };
        let arranged = [&plan.density_and_gradient, &plan.observe]
            .into_iter()
            .chain(&further);
        let each = routines
            .iter()
            .zip(arranged)
            .map(|(&routine, one)| (routine.name(), one, programs.outputs(routine)));
        let shader = Shader::new(&layout, &Vec::from_iter(each));
        Functions {
            layout,
            routines,
            shader,
            literals: [0; 2],
        }
    }

    /// The whole shader. `constants` has the rows and the sizes.
    pub fn source(
        &self,
        parts: &ShaderParts,
        constants: &[(&'static str, usize)],
        is_tempered: bool,
    ) -> String {
        let Layout {
            threads,
            inputs,
            in_variables,
            is_double,
            ..
        } = self.layout;
        let own = [
            ("INPUTS", inputs),
            ("THREADS", threads.workgroup),
            ("ROWS", self.shader.rows),
            ("MAX_DENSE", MAX_DENSE),
            ("MAX_RANK", MAX_RANK),
            ("STREAM_AXES", kernel::STREAM_AXES),
            ("STREAMS", inputs.div_ceil(kernel::STREAM_AXES)),
            ("STREAM_PAIRS", inputs.min(kernel::STREAM_AXES).div_ceil(2)),
        ];
        let wholes = [constants, &parts.constants, &own].concat();
        let mut bounds: HashMap<&str, usize> = wholes.iter().copied().collect();
        match in_variables {
            true => bounds.extend([("thread()", 0), ("axes()", inputs)]),
            false => bounds.retain(|name, _| ["SCALARS", "STATISTICS"].contains(name)),
        }
        let vectors = if in_variables {
            shaders::IN_VARIABLES
        } else {
            shaders::IN_BUFFER
        };
        let sampler = [
            vectors,
            shaders::POSTERIOR,
            shaders::POINTS,
            shaders::METRIC,
            &parts.sources.concat(),
        ]
        .concat();
        let is_wide = self.shader.wide_rows > 0;
        let mut source = [
            if is_double {
                "enable wgpu_f64;\n"
            } else {
                shaders::NONFINITE
            },
            if is_double {
                shaders::DOUBLE
            } else {
                shaders::SINGLE
            },
            if threads.workgroup > 1 {
                shaders::WORKGROUP
            } else {
                shaders::ONE_THREAD
            },
            if is_wide { shaders::WIDE } else { "" },
            shaders::DENSITY,
            shaders::PRIMITIVES,
            shaders::MATRIX,
            &unrolled(&sampler, &bounds),
            &self.shader.source,
        ]
        .concat();
        for (nth, solver) in self.shader.solvers.iter().enumerate() {
            let bounds = HashMap::from([("ODE_SIZE", solver.size), ("ODE_WIDTH", solver.width)]);
            source += &unrolled(shaders::ODE, &bounds)
                .replace("ode_", &format!("ode{nth}_"))
                .replace("ODE_", &format!("ODE{nth}_"));
        }
        for name in self.routines.iter().map(|routine| routine.name()) {
            let units = format!("{}_UNITS", name.to_uppercase());
            source += &format!(
                "fn run_{name}() -> bool {{\n{name}(cursor.unit, window_end({units}));\nreturn close_window({units});\n}}\n"
            );
        }
        let reals = [
            ("STEP_JITTER", kernel::STEP_JITTER),
            ("SHORT_STEP_CHANCE", kernel::SHORT_STEP_CHANCE),
            ("SHORT_STEP_RANGE", kernel::SHORT_STEP_RANGE),
            ("DIVERGENCE", kernel::DIVERGENCE),
        ];
        source.extend(
            wholes
                .iter()
                .map(|(name, value)| format!("const {name} = {value}u;\n")),
        );
        source
            .extend(reals.map(|(name, value)| format!("const {name} = {:?};\n", f64::from(value))));
        source + &format!("const IS_TEMPERED = {is_tempered};\n")
    }
}

/// Writes out each loop `for (var i = A; i < B; …) {` whose bounds are sums of numbers and known
/// names. It must take steps of one. An index into a private array must be a constant for the array
/// to stay in registers, and drivers do not promise to unroll.
fn unrolled(text: &str, known: &HashMap<&str, usize>) -> String {
    let value = |sum: &str| {
        let term = |term: &str| {
            known
                .get(term)
                .copied()
                .or_else(|| term.strip_suffix('u')?.parse().ok())
        };
        sum.split(" + ").map(term).sum::<Option<usize>>()
    };
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("for (var ") {
        done += before;
        let parsed = after.split_once(") {\n").and_then(|(header, body)| {
            let mut clauses = header.split("; ");
            let ((name, first), (_, end)) = (
                clauses.next()?.split_once(" = ")?,
                clauses.next()?.split_once(" < ")?,
            );
            let mut depth = 1;
            let close = body.find(|letter| {
                depth += i32::from(letter == '{') - i32::from(letter == '}');
                depth == 0
            })?;
            Some((
                name,
                value(first)?..value(end)?,
                &body[..close],
                &body[close + 1..],
            ))
        });
        let Some((name, trips, body, after_loop)) = parsed else {
            (done, rest) = (done + "for (var ", after);
            continue;
        };
        for trip in trips {
            let inner = known.clone().into_iter().chain([(name, trip)]).collect();
            done += &format!("{{\nlet {name} = {trip}u;\n{}}}\n", unrolled(body, &inner));
        }
        rest = after_loop;
    }
    done + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loops_with_known_bounds_are_written_out() {
        let text = "for (var i = 0u; i < N; i++) {\nfor (var j = i + 1u; j < N; j++) {\nf(i, j);\n}\n}\n\
                    for (var k = 0u; k < other(); k++) {\ng();\n}\n";
        let written = unrolled(text, &HashMap::from([("N", 3)]));
        assert_eq!(written.matches("f(i, j);").count(), 3);
        assert_eq!(written.matches("let j = 2u;").count(), 2);
        assert_eq!(written.matches("for (").count(), 1);
    }
}
