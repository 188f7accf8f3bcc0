//! Citing results in documents.
