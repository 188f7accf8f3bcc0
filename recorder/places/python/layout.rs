//! Offsets in CPython's structs. `tools/check-layouts.py` holds them against the headers.

pub const OBJECT_TYPE: usize = 8;
pub const OBJECT_LENGTH: usize = 16;
pub const BYTES_DATA: usize = 32;
pub const TEXT_STATE: usize = 32;
pub const STATE_PREVIOUS: usize = 0;
pub const STATE_NEXT: usize = 8;
pub const STATE_INTERPRETER: usize = 16;
/// In a state's status: its thread holds the interpreter's lock.
pub const STATUS_ACTIVE: usize = 16;
/// From the collector's pointer to its first generation: back to that generation, and on to its flag.
pub const GENERATIONS_BEFORE_POINTER: usize = 72;
pub const COLLECTING_AFTER_POINTER: usize = 104;

pub struct Layout {
    /// From a thread's state to its innermost frame, one pointer after the other.
    pub to_frame: &'static [usize],
    pub state_thread_id: Option<usize>,
    pub state_status: Option<usize>,
    pub frame_code: usize,
    pub frame_previous: usize,
    pub frame_instruction: usize,
    pub code_first_line: usize,
    pub code_file: usize,
    pub code_name: usize,
    pub code_qualified_name: Option<usize>,
    pub code_lines: usize,
    /// In 3.10 there is none: a frame has the instruction's index, and not its address.
    pub code_instructions: Option<usize>,
    pub ascii_data: usize,
    pub compact_data: usize,
    /// Where the runtime's table for debuggers has the collector's offset, and that of its flag.
    pub debug_collector: &'static [usize],
}

pub const PYTHON_3_10: Layout = Layout {
    to_frame: &[24],
    state_thread_id: None,
    state_status: None,
    frame_code: 32,
    frame_previous: 24,
    frame_instruction: 96,
    code_first_line: 40,
    code_file: 104,
    code_name: 112,
    code_qualified_name: None,
    code_lines: 120,
    code_instructions: None,
    ascii_data: 48,
    compact_data: 72,
    debug_collector: &[],
};
pub const PYTHON_3_11: Layout = Layout {
    to_frame: &[56, 8],
    state_thread_id: Some(160),
    frame_previous: 48,
    frame_instruction: 56,
    code_first_line: 72,
    code_file: 112,
    code_name: 120,
    code_qualified_name: Some(128),
    code_lines: 136,
    code_instructions: Some(184),
    ..PYTHON_3_10
};
pub const PYTHON_3_12: Layout = Layout {
    to_frame: &[56, 0],
    state_thread_id: Some(144),
    state_status: Some(24),
    frame_code: 0,
    frame_previous: 8,
    code_first_line: 68,
    code_instructions: Some(192),
    ascii_data: 40,
    compact_data: 56,
    ..PYTHON_3_11
};
pub const PYTHON_3_13: Layout = Layout {
    to_frame: &[72],
    state_thread_id: Some(160),
    state_status: Some(32),
    code_instructions: Some(200),
    debug_collector: &[80, 576],
    ..PYTHON_3_12
};
pub const PYTHON_3_14: Layout =
    Layout { code_instructions: Some(208), debug_collector: &[88, 656], ..PYTHON_3_13 };
