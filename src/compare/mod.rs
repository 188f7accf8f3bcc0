//! Comparing result sets.
