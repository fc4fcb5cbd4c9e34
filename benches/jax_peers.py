"""Many-chain samplers in JAX, on the benchmark models written by hand in single precision."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = Any
Data = dict[str, Any]
WARM_UP = 300


@dataclass(frozen=True)
class Model:
    dimension: int
    log_density: Callable[[Array], Array]
    # From the unconstrained vector to the parameters, in the Stan program's order.
    parameters: Callable[[Array], Array]


def reals(values: Any) -> Array:
    return jnp.asarray(np.asarray(values, np.float32))


def half_square(x: Array) -> Array:
    return 0.5 * jnp.sum(jnp.square(x))


def positive_at(places: slice) -> Callable[[Array], Array]:
    return lambda q: q.at[places].set(jnp.exp(q[places]))


def eight_schools(data: Data) -> Model:
    y, sigma = reals(data["y"]), reals(data["sigma"])

    def log_density(q: Array) -> Array:
        z, mu, tau = q[:8], q[8], jnp.exp(q[9])
        prior = q[9] - jnp.log1p(tau * tau / 25) - mu * mu / 50 - half_square(z)
        return prior - half_square((mu + tau * z - y) / sigma)

    return Model(10, log_density, positive_at(slice(9, 10)))


def wells(data: Data) -> Model:
    columns = [np.ones(data["N"]), np.divide(data["dist"], 100), data["arsenic"]]
    columns.append(np.divide(data["educ"], 4))
    signed = reals(np.transpose(columns * (2 * np.array(data["switched"]) - 1)))
    return Model(4, lambda q: jnp.sum(jax.nn.log_sigmoid(signed @ q)), lambda q: q)


def radon(data: Data) -> Model:
    y, floor = reals(data["log_radon"]), reals(data["floor_measure"])
    county, counties = np.subtract(data["county_idx"], 1), data["J"]

    def log_density(q: Array) -> Array:
        z, slope, centre, logs = q[:counties], q[-4], q[-3], q[-2:]
        scales = jnp.exp(logs)
        fitted = (centre + scales[0] * z)[county] + slope * floor
        prior = jnp.sum(logs) - half_square(scales) - half_square(q[-4:-2] / 10) - half_square(z)
        return prior - len(y) * logs[1] - half_square(y - fitted) / scales[1] ** 2

    return Model(counties + 4, log_density, positive_at(slice(-2, None)))


def garch(data: Data) -> Model:
    y, first_variance = reals(data["y"]), reals(data["sigma1"] ** 2)

    def parameters(q: Array) -> Array:
        shares = jax.nn.sigmoid(q[2:])
        return jnp.array([q[0], jnp.exp(q[1]), shares[0], shares[1] * (1 - shares[0])])

    def log_density(q: Array) -> Array:
        mu, floor, reaction, memory = parameters(q)
        squares = jnp.square(y - mu)

        def step(variance: Array, square: Array) -> tuple[Array, Array]:
            return floor + reaction * square + memory * variance, variance

        variances = jax.lax.scan(step, first_variance, squares)[1]
        jacobian = q[1] + jnp.sum(jax.nn.log_sigmoid(jnp.array([q[2], -q[2], -q[2], q[3], -q[3]])))
        return jacobian - 0.5 * jnp.sum(jnp.log(variances) + squares / variances)

    return Model(4, log_density, parameters)


def election(data: Data) -> Model:
    factors = ["age", "edu", "age_edu", "state", "region_full"]
    levels = [np.subtract(data[factor], 1) for factor in factors]
    ends = np.cumsum([10] + [data[f"n_{factor}"] for factor in factors])
    black, female, before = (np.array(data[name]) for name in ["black", "female", "v_prev_full"])
    design = reals(np.transpose([black, female, black * female, before - before.mean()]))
    sign = reals(2 * np.array(data["y"]) - 1)

    def log_density(q: Array) -> Array:
        scales, odds = jnp.exp(q[5:10]), q[0] + design @ q[1:5]
        for k, level in enumerate(levels):
            odds += (scales[k] * q[ends[k] : ends[k + 1]])[level]
        prior = jnp.sum(q[5:10]) - half_square(scales / 0.3) - half_square(q[10:])
        prior -= half_square(q[0] / 2) + half_square(q[1:5] / 2.5)
        return prior + jnp.sum(jax.nn.log_sigmoid(sign * odds))

    return Model(int(ends[-1]), log_density, positive_at(slice(5, 10)))


MODELS = {model.__name__: model for model in [eight_schools, wells, radon, garch, election]}
Warmed = tuple[Any, Callable[[Array, Any], Any], Callable[[Any], Array]]


def warm_chees(model: Model, key: Array, starts: Array, draws: int) -> Warmed:
    import blackjax
    import optax

    warm_up = blackjax.chees_adaptation(
        model.log_density, len(starts), mass_matrix_estimation="diagonal"
    )
    optimiser = optax.adam(0.025, b1=0, b2=0.95)
    (state, tuning), _ = warm_up.run(key, starts, 0.1, optimiser, WARM_UP, max_sampling_steps=draws)
    step = jax.vmap(blackjax.dhmc(model.log_density, **tuning).step)
    return (
        state,
        lambda key, state: step(jax.random.split(key, len(starts)), state)[0],
        lambda state: state.position,
    )


def warm_numpyro(model: Model, key: Array, starts: Array, _draws: int) -> Warmed:
    from numpyro.infer.hmc import hmc

    begin, kernel = hmc(potential_fn=lambda q: -model.log_density(q), algo="NUTS")
    keys, step = jax.random.split(key, len(starts)), jax.vmap(kernel)
    state = jax.vmap(lambda q, k: begin(q, WARM_UP, trajectory_length=None, rng_key=k))(
        starts, keys
    )
    state = jax.lax.fori_loop(0, WARM_UP, lambda _, state: step(state), state)
    return state, lambda _, state: step(state), lambda state: state.z


def sample(
    peer: str, name: str, data: Data, chains: int, draws: int, seed: int
) -> tuple[Array, float, float]:
    """[chain, draw, parameter], and the wall and CPU seconds of sampling after compilation."""
    model = MODELS[name](data)
    keys = jax.random.split(jax.random.key(seed), 3)
    starts = jax.random.uniform(keys[0], (chains, model.dimension), minval=-2, maxval=2)
    warm = {"chees": warm_chees, "numpyro": warm_numpyro}[peer]
    state, step, position = warm(model, keys[1], starts, draws)

    def advance(state: Any, key: Array) -> tuple[Any, Array]:
        state = step(key, state)
        return state, jax.vmap(model.parameters)(position(state))

    steps = jax.random.split(keys[2], draws)
    run = jax.jit(lambda state: jax.lax.scan(advance, state, steps)[1]).lower(state).compile()
    jax.block_until_ready(state)
    wall, cpu = time.perf_counter(), time.process_time()
    values = jax.block_until_ready(run(state))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return np.swapaxes(np.asarray(values, np.float64), 0, 1), wall, cpu
