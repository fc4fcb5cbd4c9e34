//! Reads the values of one region from a bigWig (Kent et al. 2010, Bioinformatics 26:2204).
//!
//! The format has a checksum on its values alone. So no size or offset in the file is trusted:
//! nothing is read twice, and nothing is allocated before it has been read.

use std::collections::HashSet;
use std::io::{self, Read, Seek, SeekFrom};

const MAGIC: u32 = 0x888f_fc26;
const CHROMOSOME_TREE_MAGIC: u32 = 0x78ca_8c91;
const INDEX_MAGIC: u32 = 0x2468_ace0;
/// A section has a header of 24 bytes, and a 16-bit count of items of up to 12 bytes.
const MAX_SECTION_BYTES: u64 = 24 + 12 * u16::MAX as u64;

/// Whether a file that starts with these bytes is a bigWig.
pub fn is_bigwig(start: &[u8]) -> bool {
    start.starts_with(&MAGIC.to_le_bytes()) || start.starts_with(&MAGIC.to_be_bytes())
}

fn check(holds: bool, otherwise: &str) -> io::Result<()> {
    (holds.then_some(())).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, otherwise))
}

/// A cursor over bytes that were read from the file, in the file's byte order.
struct Record {
    bytes: io::Cursor<Vec<u8>>,
    is_big_endian: bool,
}

impl Record {
    fn little_endian<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        let is_whole = self.bytes.read_exact(&mut bytes).is_ok();
        check(is_whole, "a section is shorter than it says")?;
        if self.is_big_endian {
            bytes.reverse();
        }
        Ok(bytes)
    }

    fn u8(&mut self) -> io::Result<u8> {
        self.little_endian().map(u8::from_le_bytes)
    }

    fn u16(&mut self) -> io::Result<u16> {
        self.little_endian().map(u16::from_le_bytes)
    }

    fn u32(&mut self) -> io::Result<u64> {
        Ok(u32::from_le_bytes(self.little_endian()?).into())
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.little_endian().map(u64::from_le_bytes)
    }

    fn skip(&mut self, bytes: u64) -> &mut Record {
        self.bytes.set_position(self.bytes.position() + bytes);
        self
    }
}

pub struct BigWig<R> {
    file: R,
    is_big_endian: bool,
    is_compressed: bool,
    chromosome_tree: u64,
    index: u64,
    visited: HashSet<u64>,
    unread_bytes: u64,
}

impl<R: Read + Seek> BigWig<R> {
    pub fn open(mut file: R) -> io::Result<BigWig<R>> {
        let mut bigwig = BigWig {
            unread_bytes: file.seek(SeekFrom::End(0))?,
            file,
            is_big_endian: false,
            is_compressed: false,
            chromosome_tree: 0,
            index: 0,
            visited: HashSet::new(),
        };
        let mut header = bigwig.record(0, 64)?;
        check(is_bigwig(header.bytes.get_ref()), "it has no signature")?;
        header.is_big_endian = header.u32()? != u64::from(MAGIC);
        bigwig.is_big_endian = header.is_big_endian;
        bigwig.chromosome_tree = header.skip(4).u64()?;
        bigwig.index = header.skip(8).u64()?;
        bigwig.is_compressed = header.skip(20).u32()? > 0;
        Ok(bigwig)
    }

    /// Each chromosome's name and number.
    pub fn chromosomes(&mut self) -> io::Result<Vec<(String, u64)>> {
        let mut header = self.record(self.chromosome_tree, 32)?;
        let (magic, name_bytes) = (header.u32()?, header.skip(4).u32()?);
        let is_tree = magic == u64::from(CHROMOSOME_TREE_MAGIC) && header.u32()? == 8;
        check(is_tree, "its list of chromosomes is missing")?;
        let promised = header.u64()?;
        let (mut found, mut pending) = (Vec::new(), vec![self.chromosome_tree + 32]);
        while let Some(offset) = pending.pop() {
            let (is_leaf, count, mut items) = self.node(offset, [name_bytes + 8; 2])?;
            for _ in 0..count {
                let mut name = Vec::new();
                (&mut items.bytes).take(name_bytes).read_to_end(&mut name)?;
                if is_leaf {
                    let name = String::from_utf8_lossy(&name);
                    found.push((name.trim_end_matches('\0').to_owned(), items.u32()?));
                    items.skip(4);
                } else {
                    pending.push(items.u64()?);
                }
            }
        }
        let is_complete = found.len() as u64 == promised;
        check(is_complete, "its chromosomes are miscounted")?;
        found.sort();
        Ok(found)
    }

    /// Calls `take` with each interval that overlaps `start..end` of a chromosome, and its value.
    pub fn values(
        &mut self,
        chromosome: u64,
        [start, end]: [u64; 2],
        mut take: impl FnMut([u64; 2], f32),
    ) -> io::Result<()> {
        let magic = self.record(self.index, 48)?.u32()?;
        check(magic == u64::from(INDEX_MAGIC), "its index is missing")?;
        let (mut blocks, mut pending) = (Vec::new(), vec![self.index + 48]);
        while let Some(offset) = pending.pop() {
            let (is_leaf, count, mut items) = self.node(offset, [24, 32])?;
            for _ in 0..count {
                let (first, last) = ((items.u32()?, items.u32()?), (items.u32()?, items.u32()?));
                check(first <= last, "its index is out of order")?;
                let child = items.u64()?;
                let bytes = is_leaf.then(|| items.u64()).transpose()?;
                if first < (chromosome, end) && last > (chromosome, start) {
                    match bytes {
                        Some(bytes) => blocks.push((child, bytes, first.0..=last.0)),
                        None => pending.push(child),
                    }
                }
            }
        }
        blocks.sort_by_key(|block| block.0);
        for (offset, bytes, chromosomes) in blocks {
            let mut section = self.section(offset, bytes)?;
            let own = section.u32()?;
            check(chromosomes.contains(&own), "its index and values disagree")?;
            if own == chromosome {
                read_items(&mut section, |interval, value| {
                    if interval[0] < end && interval[1] > start {
                        take(interval, value);
                    }
                })?;
            }
        }
        Ok(())
    }

    fn record(&mut self, offset: u64, length: u64) -> io::Result<Record> {
        const CUT_SHORT: &str = "it is cut short, or points past its end";
        check(self.visited.insert(offset), "two of its parts coincide")?;
        let is_possible = length <= self.unread_bytes && i64::try_from(offset).is_ok();
        check(is_possible, CUT_SHORT)?;
        self.unread_bytes -= length;
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(offset))?;
        (&mut self.file).take(length).read_to_end(&mut bytes)?;
        check(bytes.len() as u64 == length, CUT_SHORT)?;
        Ok(Record {
            bytes: io::Cursor::new(bytes),
            is_big_endian: self.is_big_endian,
        })
    }

    /// Whether a tree's node is a leaf, its number of items, and the items. `item_bytes` has the
    /// size of an item in an inner node, and then in a leaf.
    fn node(&mut self, offset: u64, item_bytes: [u64; 2]) -> io::Result<(bool, u16, Record)> {
        let mut header = self.record(offset, 4)?;
        let (kind, count) = (header.u8()?, header.skip(1).u16()?);
        check(kind <= 1, "a node of its index is of no known kind")?;
        let items = self.record(offset + 4, u64::from(count) * item_bytes[usize::from(kind)])?;
        Ok((kind == 1, count, items))
    }

    fn section(&mut self, offset: u64, length: u64) -> io::Result<Record> {
        let mut record = self.record(offset, length)?;
        if self.is_compressed {
            let mut bytes = Vec::new();
            let decoder = flate2::bufread::ZlibDecoder::new(&mut record.bytes);
            (decoder.take(MAX_SECTION_BYTES + 1)).read_to_end(&mut bytes)?;
            let is_whole = bytes.len() as u64 <= MAX_SECTION_BYTES;
            check(is_whole, "a section is longer than the format allows")?;
            record.bytes = io::Cursor::new(bytes);
        }
        Ok(record)
    }
}

/// Reads the rest of a section, whose chromosome has been read.
fn read_items(section: &mut Record, mut take: impl FnMut([u64; 2], f32)) -> io::Result<()> {
    const BED_GRAPH: u8 = 1;
    const VARIABLE_STEP: u8 = 2;
    const FIXED_STEP: u8 = 3;
    let (first, step, span) = (section.u32()?, section.skip(4).u32()?, section.u32()?);
    let (kind, count) = (section.u8()?, section.skip(1).u16()?);
    let is_known = matches!(kind, BED_GRAPH | VARIABLE_STEP | FIXED_STEP);
    check(is_known, "a section is of no known kind")?;
    for nth in 0..u64::from(count) {
        let start = match kind {
            FIXED_STEP => first + nth * step,
            _ => section.u32()?,
        };
        let end = match kind {
            BED_GRAPH => section.u32()?,
            _ => start + span,
        };
        check(start <= end, "an interval starts after its end")?;
        take([start, end], f32::from_le_bytes(section.little_endian()?));
    }
    Ok(())
}
