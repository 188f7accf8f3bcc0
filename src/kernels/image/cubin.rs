//! The entries of a cubin: an ELF file whose `.nv.info` sections describe its kernels.

use elf::{ElfBytes, abi, endian::LittleEndian};

use super::{Bounds, Entry};

/// In a symbol's `st_other`.
const IS_ENTRY: u8 = 0x10;
/// The format of an attribute whose value follows it. The others are four bytes in all.
const SIZED_FORMAT: u8 = 4;
// A parameter is an unused word, its position and offset, and its size. Large ones have the second form.
const PARAMETER: u8 = 0x17;
const LARGE_PARAMETER: u8 = 0x45;
const PARAMETER_SIZE_SHIFT: u32 = 18;
/// A symbol's index, and a count.
const REGISTERS: u8 = 0x2f;
// Each is three dimensions.
const MOST_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const CLUSTER: u8 = 0x3d;
/// From this architecture on, each kernel's shared memory begins with the driver's own bytes.
const FIRST_WITH_RESERVED_SHARED: u32 = 90;
const RESERVED_SHARED_BYTES: u64 = 1024;
/// From this version of the ELF ABI on, the architecture is the second byte of the flags, and not the first.
const ABI_WITH_MOVED_ARCHITECTURE: u8 = 8;

type File<'a> = ElfBytes<'a, LittleEndian>;

/// `None` if it is not a whole cubin.
pub fn entries(bytes: &[u8]) -> Option<Vec<Entry>> {
    let file = File::minimal_parse(bytes).ok().filter(|file| file.ehdr.e_machine == abi::EM_CUDA)?;
    // The driver is given no length, and would read past the end of a file that was cut short.
    for header in file.section_headers()? {
        let is_in_memory_only = header.sh_type == abi::SHT_NOBITS || header.sh_type >= abi::SHT_LOPROC;
        if !is_in_memory_only {
            file.section_data(&header).ok()?;
        }
    }

    let of_module = attributes(&file, ".nv.info")?;
    let (symbols, names) = file.symbol_table().ok()??;
    let mut entries = Vec::new();
    for (index, symbol) in (0..).zip(symbols) {
        if symbol.st_symtype() != abi::STT_FUNC || symbol.st_other & IS_ENTRY == 0 || symbol.is_undefined() {
            continue;
        }
        let name = names.get(symbol.st_name as usize).ok()?;
        let registers = of_module.iter().find_map(|attribute| match (attribute.id, &attribute.words[..]) {
            (REGISTERS, &[of, count]) if of == index => Some(count),
            _ => None,
        });
        let own = attributes(&file, &format!(".nv.info.{name}"))?;
        let bounds = Bounds {
            threads: dimensions(&own, REQUIRED_THREADS),
            most_threads: dimensions(&own, MOST_THREADS),
            cluster: dimensions(&own, CLUSTER),
        };
        let static_shared = Some(static_shared(&file, name)?);
        entries.push(Entry { registers, static_shared, bounds, ..Entry::new(name, parameters(&own)) });
    }
    Some(entries)
}

fn static_shared(file: &File<'_>, symbol: &str) -> Option<u32> {
    let section = file.section_header_by_name(&format!(".nv.shared.{symbol}")).ok()?;
    let mut bytes = section.map_or(0, |section| section.sh_size);
    if architecture(file) >= FIRST_WITH_RESERVED_SHARED {
        bytes = bytes.saturating_sub(RESERVED_SHARED_BYTES);
    }
    bytes.try_into().ok()
}

fn architecture(file: &File<'_>) -> u32 {
    let byte = usize::from(file.ehdr.abiversion >= ABI_WITH_MOVED_ARCHITECTURE);
    file.ehdr.e_flags.to_le_bytes()[byte].into()
}

fn dimensions(attributes: &[Attribute], id: u8) -> Option<[u32; 3]> {
    attributes.iter().find(|attribute| attribute.id == id)?.words[..].try_into().ok()
}

fn parameters(attributes: &[Attribute]) -> Vec<u32> {
    let mut by_position = Vec::new();
    for attribute in attributes {
        match (attribute.id, &attribute.words[..]) {
            (PARAMETER, &[_, place, size]) => by_position.push((place as u16, size >> PARAMETER_SIZE_SHIFT)),
            (LARGE_PARAMETER, &[_, place, size]) => by_position.push((place as u16, size & 0xffff)),
            _ => {}
        }
    }
    by_position.sort_unstable();
    by_position.into_iter().map(|(_, bytes)| bytes).collect()
}

struct Attribute {
    id: u8,
    words: Vec<u32>,
}

/// Those of a section that have a value of their own size.
fn attributes(file: &File<'_>, section: &str) -> Option<Vec<Attribute>> {
    let mut attributes = Vec::new();
    let Some(header) = file.section_header_by_name(section).ok()? else { return Some(attributes) };
    let (mut data, _) = file.section_data(&header).ok()?;
    while let Some((&[format, id, low, high], rest)) = data.split_first_chunk() {
        data = rest;
        if format == SIZED_FORMAT {
            let (value, rest) = data.split_at_checked(u16::from_le_bytes([low, high]).into())?;
            let words = value.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
            attributes.push(Attribute { id, words });
            data = rest;
        }
    }
    Some(attributes)
}

#[test]
fn every_compiler_s_cubin_gives_the_kernel_s_own_shared_memory_and_bounds() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels");
    for name in ["nvrtc12.6_sm89", "nvrtc12.6_sm90", "nvrtc13.0_sm89", "nvrtc13.0_sm90"] {
        let mut entries = entries(&std::fs::read(folder.join(format!("{name}.cubin"))).unwrap()).unwrap();
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let found: Vec<_> =
            entries.iter().map(|entry| (entry.static_shared, entry.bounds.most_threads)).collect();
        assert_eq!(found, [(Some(0), None), (Some(4000), Some([128, 1, 1])), (Some(0), None)], "{name}");
    }
}
