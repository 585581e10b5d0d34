//! A task for an OpenAI-style server: the client's own request, under the target's name for the model.

use bytes::Bytes;
use http::HeaderValue;
use http::header::CONTENT_TYPE;

use super::forecast::{self, Forecast};
use crate::body::Editor;
use crate::conversation::Degradations;
use crate::envelope::versioned_path;
use crate::json::{Json, Text, WriteJson};
use crate::passes::{MODEL_FIELDS, out_of_reach};
use crate::{Context, Error, Target, Task, Upload, UpstreamRequest, digest};

/// What reading the reply needs to know of the request.
#[derive(Clone, Debug)]
pub(super) struct Relay {
    pub task: Task,
    /// The client's name for it.
    pub model: Text<'static>,
    /// A stream is whole once so many have finished.
    pub choices: u64,
    /// The client has not asked for the chunk that holds the usage.
    pub hides_usage: bool,
    /// The reply is a transcript that is not in JSON.
    pub is_plain_text: bool,
}

impl Relay {
    pub fn of(task: Task, model: Text<'static>, body: Json<'_>) -> Result<Self, Error> {
        let streams_text = task == Task::Complete && body.get("stream").is_true();
        Ok(Self {
            task,
            model,
            choices: if task == Task::Complete { forecast::choices(body)? } else { 1 },
            hides_usage: streams_text && !body.get("stream_options").get("include_usage").is_true(),
            is_plain_text: task.listens() && forecast::asks_for_plain_text(body),
        })
    }

    /// The request, and the pieces that follow its body.
    pub fn request(
        &self,
        body: Json<'_>,
        upload: Option<&Upload>,
        target: &Target,
        context: &Context<'_>,
        degradations: &mut Degradations,
    ) -> Result<(UpstreamRequest, Vec<Bytes>), Error> {
        if context.key_name.is_some() {
            confine(body, upload)?;
        }
        let path = versioned_path(target, &format!("/{}", self.task.path()));
        let Some(upload) = upload else {
            let mut json = self.write_json(body, target);
            Editor { rules: target.rules(), asked: body, degradations }.add_own_fields(&mut json);
            return Ok((UpstreamRequest::json(path, json), Vec::new()));
        };
        // The client cannot know the seed, so no file can hold this.
        let boundary = digest::letters(&context.seed);
        let content_type = HeaderValue::try_from(format!("multipart/form-data; boundary={boundary}"));
        let headers = Vec::from_iter(content_type.map(|value| (CONTENT_TYPE, value)));
        let (body, tail) = upload.write(target.id(), &boundary);
        Ok((UpstreamRequest { path, headers, body }, tail))
    }

    fn write_json(&self, body: Json<'_>, target: &Target) -> Vec<u8> {
        let asks_for_usage = self.hides_usage && !target.rules().refused.matches("stream_options");
        let mut json = Vec::with_capacity(body.raw().len() + 128);
        json.object(|out| {
            out.key("model").plain(target.id());
            copy_members(body, |key| key != "model" && !(asks_for_usage && key == "stream_options"), out);
            if asks_for_usage {
                out.key("stream_options").object(|out| {
                    copy_members(body.get("stream_options"), |key| key != "include_usage", out);
                    out.key("include_usage").boolean(true);
                });
            }
        });
        json
    }

    /// Copies a reply or an event, with the client's name for the model.
    pub fn copy(&self, reply: Json<'_>, out: &mut Vec<u8>) {
        out.patched(reply, &mut [(reply.get("model").span(), self.model.as_str())]);
    }

    /// Checks that a whole reply is an answer to the task.
    pub fn check(&self, reply: Json<'_>) -> Result<(), Error> {
        if reply.has("error") {
            return Err(Error::in_reply(reply));
        }
        let keys: &[_] = match self.task {
            Task::Complete => &["choices"],
            Task::GenerateImage | Task::EditImage | Task::VaryImage => &["data"],
            // Mistral sends its speech in base64.
            Task::Speak => &["audio_data"],
            Task::Transcribe | Task::TranslateAudio => &["text"],
            Task::Moderate => &["results"],
            Task::Rerank => &["results", "data"],
        };
        // Hugging Face's rerankers answer with a bare list.
        if keys.iter().any(|key| reply.has(key)) || (self.task == Task::Rerank && reply.items().next().is_some()) {
            return Ok(());
        }
        Err(Error::upstream(format!("the provider's reply has no `{}`", keys.join("` or `"))).without_retry())
    }
}

/// Notes the forwarded fields that bear on the price.
pub(super) fn note_terms(body: Json<'_>, forecast: &mut Forecast) {
    forecast.streams = body.get("stream").is_true();
    let tier = body.get("service_tier").as_text().filled();
    forecast.service_tier = tier.map(|tier| format!("{:.32}", tier.as_str()).to_ascii_lowercase());
    // A second model writes it, and is billed apart (the openai SDK).
    if body.get("output_format").word() == "svg" {
        forecast.surcharges.push("svg".to_owned());
    }
}

/// Keeps a named key to the model that it was routed to.
fn confine(body: Json<'_>, upload: Option<&Upload>) -> Result<(), Error> {
    if let Some((key, _)) = body.members().find(|(_, value)| value.has("model")) {
        return Err(out_of_reach(key));
    }
    let of_form = upload.into_iter().flat_map(|upload| &upload.parts).map(|part| part.name.as_str());
    let picks_a_model = |key: &&str| {
        let key = key.to_ascii_lowercase();
        MODEL_FIELDS.iter().any(|field| key.split(['[', ']', '.']).any(|step| step == *field))
            || key.starts_with("model")
    };
    let mut keys = body.members().map(|(key, _)| key).chain(of_form).filter(|key| *key != "model");
    match keys.find(picks_a_model) {
        Some(key) => Err(out_of_reach(key)),
        None => Ok(()),
    }
}

fn copy_members(object: Json<'_>, is_wanted: impl Fn(&str) -> bool, out: &mut Vec<u8>) {
    object.members().filter(|(key, _)| is_wanted(key)).for_each(|(key, value)| out.key(key).raw(value.raw()));
}
