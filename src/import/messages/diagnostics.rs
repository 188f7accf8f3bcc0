//! What Nsight Systems itself said about a recording.

/// No more of its messages are quoted.
const MOST_QUOTED: usize = 5;
/// A warning with none of these words has no bearing on the GPU's work.
const CUDA_WORDS: [&str; 3] = ["CUDA", "CUPTI", "driver"];

#[derive(Debug, Clone, Copy)]
pub enum Severity {
    Warning,
    Error,
}

/// The distinct errors and warnings. Of each, only as many as can be quoted are kept.
#[derive(Debug, Default)]
pub struct Diagnostics {
    errors: Vec<String>,
    about_cuda: Vec<String>,
    others: Vec<String>,
}

impl Diagnostics {
    pub fn add(&mut self, severity: Severity, text: &str) {
        let list = match severity {
            Severity::Error => &mut self.errors,
            Severity::Warning if CUDA_WORDS.iter().any(|word| text.contains(word)) => &mut self.about_cuda,
            Severity::Warning => &mut self.others,
        };
        let text = text.replace(char::is_control, " ").trim().to_owned();
        if list.len() < MOST_QUOTED && !text.is_empty() && !list.contains(&text) {
            list.push(text);
        }
    }

    pub fn append(&mut self, other: Self) {
        other.errors.iter().for_each(|text| self.add(Severity::Error, text));
        other.about_cuda.iter().chain(&other.others).for_each(|text| self.add(Severity::Warning, text));
    }

    /// For a recording with no GPU work: what may be the reason.
    pub fn reasons_for_no_work(&self) -> Vec<String> {
        self.errors.iter().chain(&self.about_cuda).chain(&self.others).take(MOST_QUOTED).cloned().collect()
    }

    /// For a recording with GPU work: what may mean that some is missing.
    pub fn signs_of_missing_work(&self) -> Vec<String> {
        self.errors.iter().chain(&self.about_cuda).take(MOST_QUOTED).cloned().collect()
    }
}
