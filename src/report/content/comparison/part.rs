//! What a comparison is made of, in any format.

use crate::report::content::table::Table;

pub enum Part {
    Heading(&'static str),
    Answer(String),
    Paragraph(String),
    List(Vec<String>),
    Table(Table),
    /// A table whose first two columns are the experiment and the case.
    Cases(Table),
}
