//! Signal tracks and measured maps, as tools write them.

use super::input::grid;
use super::kernels::input_error;
use manychain_loops::Grid;
use manychain_loops::profiles::{binding_shares, compartment_field, loading_chances};
use manychain_loops::read::{MeasuredMap, Table, read_bedgraph, read_bigwig, read_contacts};
use std::io::Cursor;

crate::tests![
    a_bedgraph_gives_its_mean_on_each_bead,
    a_bigwig_reads_as_its_bedgraph,
    every_kind_of_section_is_read,
    a_damaged_bigwig_is_an_error,
    signals_become_profiles,
    a_cooler_dump_is_read_with_its_gaps,
];

const EXAMPLE: &[u8] = include_bytes!("../../../examples/loops_signal.bw");

fn table(text: &str) -> Table {
    Table::new("signal".as_ref(), text.as_bytes()).unwrap()
}

fn a_bedgraph_gives_its_mean_on_each_bead() {
    let read = |text: &str| read_bedgraph(&table(text), &grid("chr1:100-140", 4));
    for (text, means) in [
        (
            "1 0 115 4\n1 115 118 10\n1 130 500 -2\n2 0 500 9",
            [4.0, 5.0, 0.0, -2.0],
        ),
        (
            "chrom,start,end,weight,E1\nchr1,100,120,9,0.5\nchr1,120,140,,",
            [0.5, 0.5, 0.0, 0.0],
        ),
        (
            "chr1 100 110 A\nchr1 110 120 B1\nchr1 120 130 NA",
            [1.0, -1.2, 0.0, 0.0],
        ),
        (
            "chr1 100 110 A.1 0.75\nchr1 110 120 B.2 0.25",
            [0.5, -0.5, 0.0, 0.0],
        ),
    ] {
        assert_eq!(read(text).unwrap(), means, "{text}");
    }
    for (text, said) in [
        ("chr1 100 120 3,5", "line 1: column 4 is `3,5`"),
        ("chr1 100 120 9 0.5", "has four columns"),
        ("chr1 100 120 0", "is 0 or missing"),
        ("chr2 100 120 1", "has values on `chr2`"),
        ("chr1 100 120 chr1 130 135", "a bigWig or a bedGraph"),
    ] {
        assert!(input_error(read(text)).contains(said), "{text}");
    }
}

fn bigwig(bytes: &[u8], beads: &Grid) -> manychain_base::Result<Vec<f64>> {
    read_bigwig("signal.bw".as_ref(), Cursor::new(bytes), beads)
}

/// pyBigWig wrote the bigWig from the same made-up rows.
fn a_bigwig_reads_as_its_bedgraph() {
    let beads = grid("1:1,003,000-2M", 77);
    let text = include_str!("../../../examples/loops_signal.bedGraph");
    assert_eq!(
        bigwig(EXAMPLE, &beads).unwrap(),
        read_bedgraph(&table(text), &beads).unwrap()
    );
    assert!(input_error(bigwig(EXAMPLE, &grid("X:1M-2M", 9))).contains("values on `chr1`"));
    assert!(input_error(bigwig(EXAMPLE, &grid("1:5M-6M", 9))).contains("no value in"));
}

/// pyBigWig wrote 70 chromosomes, on which interval i starts at 10i, is 5 long and has the value
/// i mod 7 + the chromosome's number. They take turns at the three kinds of section.
fn every_kind_of_section_is_read() {
    let file = include_bytes!("../../fixtures/sections.bw");
    for chromosome in [1, 2, 3, 68, 69, 70] {
        let means = bigwig(file, &grid(&format!("{chromosome}:20-200"), 36)).unwrap();
        let expected = (2..20).flat_map(|nth| [f64::from(nth % 7 + chromosome), 0.0]);
        assert_eq!(means, Vec::from_iter(expected), "{chromosome}");
    }
}

/// No change of one byte, and no cut, gives other values or a panic.
fn a_damaged_bigwig_is_an_error() {
    let beads = grid("1:1M-2M", 50);
    let sound = bigwig(EXAMPLE, &beads).unwrap();
    let changed = (0..EXAMPLE.len()).flat_map(|at| {
        (1..=255).map(move |bits| {
            let mut bytes = EXAMPLE.to_vec();
            bytes[at] ^= bits;
            bytes
        })
    });
    let cut = (0..EXAMPLE.len()).map(|length| EXAMPLE[..length].to_vec());
    for bytes in changed.chain(cut) {
        match bigwig(&bytes, &beads) {
            Ok(means) => assert_eq!(means, sound),
            refused => assert!(input_error(refused).starts_with("signal.bw: ")),
        }
    }
    // This byte makes the count of chromosomes 10¹².
    let miscounted = [&EXAMPLE[..124], &[0xff], &EXAMPLE[125..]].concat();
    for bytes in [&EXAMPLE[..300], &miscounted] {
        assert!(input_error(bigwig(bytes, &beads)).contains("signal.bw: the bigWig is damaged"));
    }
}

fn signals_become_profiles() {
    assert_eq!(
        binding_shares(&[3.0, -5.0, 1.0], 0.0).unwrap(),
        [0.75, 0.0, 0.25]
    );
    assert_eq!(binding_shares(&[-1.0; 3], 1.0), None);
    assert_eq!(compartment_field(&[-2.0, 0.0, 1.0], 0.0), [-1.0, 0.0, 0.5]);
    assert_eq!(compartment_field(&[2.0, 3.0, 6.0], 0.0), [-1.0, -0.5, 1.0]);
    let mut spike = [0.0; 15];
    spike[7] = 7.0;
    assert_eq!(
        loading_chances(&spike)[3..12],
        [0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0]
    );
}

fn a_cooler_dump_is_read_with_its_gaps() {
    let read = |text: &str| read_contacts(&table(text), &"1:95-200".parse().unwrap());
    let dump = |tail: &str| {
        let pixel =
            |(i, j): (u64, u64)| format!("1\t{i}\t{}\t1\t{j}\t{}\t{tail}\n", i + 10, j + 10);
        String::from_iter([(90, 100), (100, 120), (100, 190), (130, 130), (190, 200)].map(pixel))
    };
    for (tail, value, column) in [("4", 4.0, 7), ("4\t0.5", 0.5, 8)] {
        let MeasuredMap {
            bins,
            values,
            column: read_from,
        } = read(&dump(tail)).unwrap();
        assert_eq!((bins.len(), bins[0], read_from), (10, [100, 110], column));
        assert_eq!(
            [values[2], values[20], values[3], values[33]],
            [value, value, 0.0, value]
        );
        assert!(values[1].is_nan() && values[42].is_nan());
    }
    let header = ",chrom1,start1,end1,chrom2,start2,end2,balanced,weight1,count\n";
    let rows = dump("0.5\t7\t4").replace('\t', ",");
    let rows = (rows.lines().enumerate()).map(|(nth, row)| format!("{nth},{row}\n"));
    let named = read(&(header.to_owned() + &String::from_iter(rows))).unwrap();
    assert_eq!((named.values[2], named.column), (0.5, 8));
    for (text, said) in [
        ("0\t1\t5\n0\t2\t3".to_owned(), "cooler dump --join"),
        (dump("-4"), "line 2: column 7 is `-4`"),
        (dump("4").replace("130\t140", "130\t135"), "one is 130-135"),
        (dump("4").replace("190\t200", "140\t150"), "holds 5 bins"),
    ] {
        assert!(input_error(read(&text)).contains(said), "{text}");
    }
}
