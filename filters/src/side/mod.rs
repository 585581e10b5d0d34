//! The routes beside generation: token counts, embeddings and model lists.

mod count_tokens;
mod embeddings;
mod model_list;

pub use count_tokens::TokenCount;
pub(crate) use count_tokens::estimate_tokens;
pub use embeddings::{Embedded, Embedding};
