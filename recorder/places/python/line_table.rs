//! CPython's `co_linetable`. Both functions give how many lines below its function's first line the
//! instruction at a byte offset is.

/// Pairs of bytes: how many bytes of code, and how many lines further.
pub fn in_3_10(table: &[u8], offset: usize) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut line = 0;
    let mut end = 0;
    for pair in table.chunks_exact(2) {
        let step = pair[1] as i8;
        if step != NO_LINE {
            line += i64::from(step);
        }
        end += usize::from(pair[0]);
        if offset < end {
            return Some(line);
        }
    }
    None
}

/// Only the first byte of an entry has its top bit set. It holds the entry's form, and how many
/// instructions it covers.
pub fn since_3_11(table: &[u8], offset: usize) -> Option<i64> {
    let mut line = 0;
    let mut end = 0;
    for (at, &byte) in table.iter().enumerate() {
        if byte & 0x80 == 0 {
            continue;
        }
        line += match byte >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&table[at + 1..]),
            _ => 0,
        };
        end += 2 * (usize::from(byte & 7) + 1);
        if offset < end {
            return Some(line);
        }
    }
    None
}

/// Six bits in a byte, the lowest first, and a seventh that says whether more follow. The lowest is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (at, &byte) in bytes.iter().take(6).enumerate() {
        number |= i64::from(byte & 63) << (6 * at);
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}
