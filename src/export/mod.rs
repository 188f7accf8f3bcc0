//! Drafts and reproducers.
