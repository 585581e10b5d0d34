//! The routes beside generation: the model list, token counts, embeddings and tasks.

mod batch;
mod driver;
mod models;
mod operation;
mod search;
mod stream;
mod task;

pub use self::driver::SideCall;
pub use self::models::list_models;
pub use self::search::ModelSearch;
pub use self::stream::Answer;
