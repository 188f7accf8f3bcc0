//! One self-contained page.

use crate::record::store::ResultSet;

pub fn page(_sets: &[ResultSet]) -> String {
    String::new()
}
