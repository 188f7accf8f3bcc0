//! The two ways in which a command can fail, and their exit codes.

use std::{fmt, io, path::Path};

use strsim::damerau_levenshtein;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// What the user gave is wrong.
    Input(String),
    /// The machine, or a run on it, failed.
    Machine(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn reading(path: &Path, error: &io::Error) -> Self {
        Self::Input(format!("cannot read {}: {error}", path.display()))
    }

    pub fn writing(path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind::{AlreadyExists, IsADirectory, NotADirectory, NotFound};
        let message = format!("cannot write {}: {error}", path.display());
        match error.kind() {
            AlreadyExists | IsADirectory | NotADirectory | NotFound => Self::Input(message),
            _ => Self::Machine(message),
        }
    }

    /// Of steps that each go on without the others. The first error decides the exit code.
    pub fn join(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
        let mut errors = results.into_iter().filter_map(Result::err);
        let Some(mut joined) = errors.next() else { return Ok(()) };
        let (Self::Input(message) | Self::Machine(message)) = &mut joined;
        for error in errors {
            *message += &format!("\nerror: {error}");
        }
        Err(joined)
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Machine(_) => 3,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Input(message) | Self::Machine(message)) = self;
        // A message may quote a file, and a terminal would obey its control characters.
        f.write_str(&message.replace(|c: char| c.is_control() && c != '\n', " "))
    }
}

/// What to say about a word that is none of the known ones.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Suggestion {
    /// The known word that it is a slip of the finger away from.
    Nearest(String),
    /// None is near, so here are all of them.
    Choices(Vec<String>),
    NoneDefined,
}

/// Only this much of a word is compared, since the cost grows with its length.
const MOST_COMPARED_CHARS: usize = 64;
/// A word is near a known one if it has at most one wrong letter in this many.
const LETTERS_PER_SLIP: usize = 3;
/// A longer list would bury the message.
const MOST_LISTED_CHOICES: usize = 24;

pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Suggestion {
    let known: Vec<&str> = known.into_iter().collect();
    let word: String = word.to_lowercase().chars().take(MOST_COMPARED_CHARS).collect();
    let by_slips = known.iter().map(|name| (damerau_levenshtein(&word, &name.to_lowercase()), *name));
    let Some((slips, nearest)) = by_slips.min() else { return Suggestion::NoneDefined };

    let allowed_slips = (nearest.len() / LETTERS_PER_SLIP).max(1);
    if slips <= allowed_slips {
        Suggestion::Nearest(nearest.to_owned())
    } else {
        Suggestion::Choices(known.into_iter().map(str::to_owned).collect())
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let help = match self {
            Self::Nearest(name) => format!("did you mean `{name}`?"),
            Self::Choices(names) if names.len() > MOST_LISTED_CHOICES => {
                format!("the choices are: {}, …", names[..MOST_LISTED_CHOICES].join(", "))
            }
            Self::Choices(names) => format!("the choices are: {}", names.join(", ")),
            Self::NoneDefined => "none is defined".to_owned(),
        };
        // The names may come from a file.
        f.write_str(&help.replace(char::is_control, " "))
    }
}

impl From<Suggestion> for String {
    fn from(suggestion: Suggestion) -> Self {
        suggestion.to_string()
    }
}
