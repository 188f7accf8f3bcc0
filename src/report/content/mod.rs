//! What a report says and draws, whatever its format.

pub mod account;
pub mod advice;
pub mod before_after;
pub mod cases;
pub mod causes;
pub mod comparison;
pub mod conclusion;
mod cure;
pub mod figures;
pub mod forecast;
pub mod lanes;
mod library;
pub mod pictures;
pub mod program;
pub mod ranks;
mod recipes;
pub mod remarks;
pub mod source;
pub mod table;
pub mod tables;
