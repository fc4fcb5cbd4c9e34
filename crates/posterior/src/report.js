// The corner plot and the energy plot.

const DEFAULT_CORNER = 4;

/** One quantity's axis. A scale parameter's funnel shows only in its logarithm. */
function cornerAxis({ name }, points, divergent, mayLog) {
  const [near, low, middle, high, far] = quantiles(points, [0.002, 0.05, 0.5, 0.95, 0.998]);
  const isLog = mayLog && least([...points, ...divergent]) > 0 && high > 8 * low && high - middle > 1.5 * (middle - low);
  const scale = (values) => (isLog ? values.map(Math.log) : values);
  const ends = [...scale([near, far]), ...quantiles(scale(divergent), [0.01, 0.99])];
  return {
    label: isLog ? `log ${plain(name)}` : plain(name), points: scale(points), divergent: scale(divergent),
    range: padded([least(ends), greatest(ends)]),
  };
}

function binned(values, [low, high]) {
  const density = new Array(28).fill(0), width = (high - low) / density.length;
  for (const bin of values.map((value) => Math.floor((value - low) / width))) if (bin in density) density[bin] += 1;
  return { low, width, density };
}

function cornerFigure(width, axes) {
  const [left, top, bottom, gap] = [68, 14, 50, 10];
  const side = Math.min(260, (width - left - 4) / axes.length) - gap;
  const panels = axes.flatMap((row, down) => axes.slice(0, down + 1).map((column, across) => {
    const isBottom = down === axes.length - 1, isDiagonal = across === down;
    const marks = dots(column.divergent, isDiagonal ? column.divergent.map(() => 0) : row.divergent, ORANGE, 5, { name: "divergent" });
    marks.marker.line = { color: "#fff", width: 0.4 };
    return {
      box: [left + across * (side + gap), top + down * (side + gap), side, side],
      traces: isDiagonal
        ? [histogram(binned(column.points, column.range), BLUE), { ...marks, cliponaxis: false, hoverinfo: "x" }]
        : [dots(column.points, row.points, faded(BLUE, 0.3), 3.5, { hoverinfo: "skip" }), marks],
      x: { range: column.range, label: isBottom ? column.label : "", showticklabels: isBottom },
      y: isDiagonal ? { ...DENSITY, range: [0, 1.08 * greatest(binned(column.points, column.range).density)] } : { range: row.range, label: across ? "" : row.label, showticklabels: !across },
    };
  }));
  if (axes[0].divergent.length) {
    const text = keyed([BLUE, "draws", "●"], [ORANGE, "divergences", "●"]);
    panels[0].notes = [{ xref: "x domain", yref: "y domain", x: 1, y: 1, xanchor: "left", yanchor: "top", xshift: gap, text }];
  }
  return compose(width, top + axes.length * (side + gap) + bottom, panels);
}

function hamiltonian(run) {
  const { quantities: all, hamiltonian: { points, divergent, divergences, energy, e_bfmi: mixing } } = run.sampled;
  if (all.length < 2 && !energy) return;
  const sentences = [
    all.length > 1 && `${counted(points[0].length)} draws, spread over the run.`,
    all.length > 1 && divergences > 0 && `${counted(divergent[0].length)} of the ${counted(divergences)} divergent transitions are in orange. If they gather in one place, the chains are missing what lies beyond it.`,
    energy && "The two energy histograms should be about equally wide.",
  ];
  const part = section("geometry", "Geometry", sentences.filter(Boolean).join(" "));
  const controls = element(part, "div"), columns = element(part, "div", { className: "columns" });
  if (all.length > 1) {
    let chosen = range(Math.min(all.length, DEFAULT_CORNER)), mayLog = true;
    const axes = () => chosen.map((nth) => cornerAxis(all[nth], points[nth], divergent[nth], mayLog));
    const corner = figure(element(columns, "div", { className: "wide" }), "corner", (width) => cornerFigure(width, axes()));
    choices(controls, [...all.map(({ name }) => name), "log scales"], [...chosen, all.length], (now) => {
      [chosen, mayLog] = [now.filter((nth) => nth < all.length), now.includes(all.length)];
      corner.hidden = chosen.length === 0;
      corner.redraw();
    });
  }
  if (energy) {
    figure(element(columns, "div"), "energy", (width) => grid(width, [{
      title: "Energy", key: mixing === null ? "" : `E-BFMI ${mixing.toFixed(2)}`, y: DENSITY,
      x: { label: keyed([BLUE, "about its mean"], [GREEN, "change in a transition"]) },
      traces: [histogram(energy[0], BLUE), histogram(energy[1], GREEN, 0.2)],
    }], { height: 230 }));
  }
}

target.afterQuantities = (run) => run.sampled?.hamiltonian && hamiltonian(run);
