//! The examples at the end of `--help`.

pub const PROGRAM: &str = "\
Examples:
  manychain sample model.stan --data data.json -o run
  manychain loops loops.bedpe --region chr1:1000000-2000000
  manychain spins --lattice 16x16 --temperature 2.5
  manychain export run -o draws.csv

A run writes a folder with summary.json, draws.zarr and report.html.
`manychain COMMAND --help` has each command's flags, and more examples.";

pub const SAMPLE: &str = "\
Examples:
  manychain sample model.stan --data data.json
  manychain sample model.stan --data data.json --sampler nuts --target-ess 10000
  manychain sample model.stan --data data.json --chains 256 --draws 200 --seed 1 -o fixed
  manychain sample model.stan --data data.json --temper";

pub const LOOPS: &str = "\
Examples:
  manychain loops loops.bedpe --region chr1:1000000-2000000
  manychain loops loops.bedpe --region chr1:1000000-2000000 --extruders 6 --dynamics equilibrium --steps 4000";

pub const SPINS: &str = "\
Examples:
  manychain spins graph.txt
  manychain spins problem.qubo --sweeps 10000 --keep 3
  manychain spins --lattice 16x16 --temperature 2 --temper";

pub const REPORT: &str = "\
Examples:
  manychain report run
  manychain report run --show tau 'effect[3]' deviation";

pub const EXPORT: &str = "\
Examples:
  manychain export run -o table.csv
  manychain export run --format stan-csv --chains 4 -o chains

In R: posterior::as_draws_df(read.csv(\"table.csv\", check.names = FALSE))";

pub const LOG_DENSITY: &str = "\
Example:
  manychain log-density model.stan --data data.json --at points.json";

pub const DEVICES: &str = "\
Examples:
  manychain devices
  manychain devices --check";

pub const COMPLETIONS: &str = "\
Examples:
  manychain completions bash > ~/.local/share/bash-completion/completions/manychain
  manychain completions fish > ~/.config/fish/completions/manychain.fish
  manychain completions zsh > ~/.zfunc/_manychain";
