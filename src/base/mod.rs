//! What any part may use: errors, units, keywords, ids, files, and the operating system.

pub mod error;
pub mod files;
pub mod ids;
pub mod keyword;
pub mod os;
pub mod parallel;
pub mod quantile;
pub mod units;
