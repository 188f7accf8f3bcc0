//! Which imported function a call instruction calls. A library's own frames do not always say: `cufftExecC2C`
//! jumps to `cufftXtExec`, and is gone from the stack.

use std::{collections::HashMap, fs::File};

use elf::{ElfBytes, abi, endian::AnyEndian};
use memmap2::Mmap;

/// x86-64's instructions. Each of the first three is followed by a distance of 32 bits.
const CALL: &[u8] = &[0xE8];
const CALL_THROUGH_SLOT: &[u8] = &[0xFF, 0x15];
const JUMP_THROUGH_SLOT: &[u8] = &[0xFF, 0x25];
const LANDING_PAD: &[u8] = &[0xF3, 0x0F, 0x1E, 0xFA];
const BOUNDS_PREFIX: &[u8] = &[0xF2];
const DISTANCE_BYTES: u64 = 4;

pub struct CallTargets {
    file: Mmap,
    /// For each loaded part: its address, its place in the file, and its length.
    segments: Vec<(u64, u64, u64)>,
    /// The symbol whose address the loader puts in each slot.
    slots: HashMap<u64, String>,
}

impl CallTargets {
    pub fn open(path: &str) -> Option<Self> {
        // SAFETY: it is only read, and a program's file is replaced, not rewritten, while the program runs.
        let file = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
        let elf = ElfBytes::<AnyEndian>::minimal_parse(&file)
            .ok()
            .filter(|elf| elf.ehdr.e_machine == abi::EM_X86_64)?;
        let loaded = elf.segments()?.iter().filter(|segment| segment.p_type == abi::PT_LOAD);
        let segments = loaded.map(|segment| (segment.p_vaddr, segment.p_offset, segment.p_filesz)).collect();

        let (symbols, names) = elf.dynamic_symbol_table().ok()??;
        let mut slots = HashMap::new();
        for section in elf.section_headers()?.iter().filter(|section| section.sh_type == abi::SHT_RELA) {
            for relocation in
                elf.section_data_as_relas(&section).ok()?.filter(|relocation| relocation.r_sym != 0)
            {
                let name = names.get(symbols.get(relocation.r_sym as usize).ok()?.st_name as usize).ok()?;
                slots.insert(relocation.r_offset, name.to_owned());
            }
        }
        Some(Self { file, segments, slots })
    }

    /// The symbol that the call which returns to this address goes to, if it is imported.
    pub fn before(&self, return_address: u64) -> Option<&str> {
        let start_of =
            |instruction: &[u8]| return_address.wrapping_sub(instruction.len() as u64 + DISTANCE_BYTES);
        let slot = self.target(start_of(CALL_THROUGH_SLOT), CALL_THROUGH_SLOT).or_else(|| {
            let mut stub = self.target(start_of(CALL), CALL)?;
            for prefix in [LANDING_PAD, BOUNDS_PREFIX] {
                if self.bytes_at(stub)?.starts_with(prefix) {
                    stub += prefix.len() as u64;
                }
            }
            self.target(stub, JUMP_THROUGH_SLOT)
        })?;
        self.slots.get(&slot).map(String::as_str)
    }

    /// Where the instruction at an address points, if it is of this kind.
    fn target(&self, address: u64, instruction: &[u8]) -> Option<u64> {
        let distance = i32::from_le_bytes(*self.bytes_at(address)?.strip_prefix(instruction)?.first_chunk()?);
        (address + instruction.len() as u64 + DISTANCE_BYTES).checked_add_signed(distance.into())
    }

    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let &(start, offset, _) =
            self.segments.iter().find(|&&(start, _, length)| address.wrapping_sub(start) < length)?;
        self.file.get(offset.checked_add(address - start)? as usize..)
    }
}
