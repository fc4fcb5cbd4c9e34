//! Writes structures as the models of one mmCIF file.

use super::field::Body;
use std::fmt::Write;

/// A bond is drawn as long as the step between two α-carbons, so that viewers join the beads.
const ANGSTROMS_IN_A_BOND: f32 = 3.8;

const PREAMBLE: &str = "\
data_manychain
_entry.id manychain
_entity.id 1
_entity.type polymer
_entity_poly.entity_id 1
_entity_poly.type 'polypeptide(L)'
_struct_asym.id A
_struct_asym.entity_id 1
loop_
";

const ATOM_COLUMNS: [&str; 17] = [
    "group_PDB",
    "id",
    "type_symbol",
    "label_atom_id",
    "label_alt_id",
    "label_comp_id",
    "label_asym_id",
    "label_entity_id",
    "label_seq_id",
    "Cartn_x",
    "Cartn_y",
    "Cartn_z",
    "occupancy",
    "B_iso_or_equiv",
    "auth_seq_id",
    "auth_asym_id",
    "pdbx_PDB_model_num",
];

/// `frame` is `[structure][bead]`. A bead that holds a leg is a glycine and any other an alanine,
/// and its B-factor is its state.
pub fn mmcif(bodies: &[Body], frame: &[[f32; 3]]) -> String {
    let mut text = PREAMBLE.to_owned();
    text.extend(ATOM_COLUMNS.map(|column| format!("_atom_site.{column}\n")));
    let mut atoms = (1..).zip(frame);
    for (model, body) in (1..).zip(bodies) {
        let mut residues = vec!["ALA"; body.beads()];
        for &leg in body.loops.as_flattened() {
            residues[leg] = "GLY";
        }
        let beads = (1..).zip(residues).zip(&body.states);
        for (((bead, residue), (state, _)), (id, place)) in beads.zip(&mut atoms) {
            let [x, y, z] = place.map(|x| x * ANGSTROMS_IN_A_BOND);
            writeln!(
                text,
                "ATOM {id} C CA . {residue} A 1 {bead} {x:.2} {y:.2} {z:.2} 1 {state} {bead} A {model}"
            )
            .expect("a string takes any text");
        }
    }
    text
}
