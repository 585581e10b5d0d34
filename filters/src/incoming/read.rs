//! A client's request, from its bytes to the internal form.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::LazyLock;

use http::HeaderMap;

use crate::conversation::{Request, Weight, without_window_suffix};
use crate::description::{self, Description};
use crate::json::{Document, Json, Raw, Text};
use crate::protocols::{chat, converse, gemini, messages, responses};
use crate::reasoning::recall::StoredItems;
use crate::stored::{History, read_history};
use crate::{Endpoint, Error, Operation, Protocol, Rounds, Upload, digest, vendor_body};

const MAX_MODEL_NAME: usize = 2048;

static NOTHING_STORED: LazyLock<StoredItems> = LazyLock::new(StoredItems::default);

/// A parsed request. It borrows the body, and can be translated for any number of targets.
#[derive(Debug)]
pub struct Incoming<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(super) headers: &'a HeaderMap,
    document: Held<'a>,
    /// The body's own, which for Bedrock's token count the path does not tell.
    protocol: Protocol,
    /// The turns that `previous_response_id` stands for.
    pub(super) history: Option<Held<'a>>,
    /// The caller stores the response.
    pub(super) is_stored: bool,
    pub(crate) upload: Option<&'a Upload>,
    pub(super) max_searches: u8,
    pub(super) rounds: Option<&'a Rounds>,
    /// What `conversation` has read, for the next translation.
    pub(super) read_ahead: RefCell<Option<Box<Request<'a>>>>,
}

/// What is read from a document can be kept beside it only if the document is borrowed.
#[derive(Debug)]
pub(super) enum Held<'a> {
    Owned(Document<'a>),
    Borrowed(&'a Document<'a>),
}

impl<'a> Deref for Held<'a> {
    type Target = Document<'a>;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Owned(document) => document,
            Self::Borrowed(document) => document,
        }
    }
}

impl<'a> Incoming<'a> {
    /// Parses a body, which must already be decompressed. A byte-order mark is skipped, and half
    /// an emoji becomes U+FFFD. The limits are 256 levels and two million values.
    pub fn parse(endpoint: &'a Endpoint, headers: &'a HeaderMap, body: &'a [u8]) -> Result<Self, Error> {
        let (mut document, mut protocol) = (Document::from_bytes(body)?, endpoint.protocol);
        if protocol.is_bedrock() && endpoint.operation == Operation::CountTokens {
            (document, protocol) = counted_request(document.root()).map_err(|error| document.locate(error))?;
        }
        // A repeated key could mean one thing to us and another to the provider.
        let mut keys: Vec<_> = document.root().object()?.members().map(|(key, _)| key).collect();
        keys.sort_unstable();
        if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::invalid("this key is repeated").located(&format!("{:.64}", pair[0])));
        }
        Ok(Self {
            endpoint,
            headers,
            document: Held::Owned(document),
            protocol,
            history: None,
            is_stored: false,
            upload: None,
            max_searches: 0,
            rounds: None,
            read_ahead: RefCell::default(),
        })
    }

    /// The same request, for which [`conversation`](Self::conversation) and the translation after it share one reading.
    pub fn reading_once(&self) -> Incoming<'_> {
        Incoming {
            endpoint: self.endpoint,
            headers: self.headers,
            document: Held::Borrowed(&self.document),
            protocol: self.protocol,
            history: self.history.as_deref().map(Held::Borrowed),
            is_stored: self.is_stored,
            upload: self.upload,
            max_searches: self.max_searches,
            rounds: self.rounds,
            read_ahead: RefCell::default(),
        }
    }

    /// The id of the stored response that this request continues.
    pub fn previous_response(&self) -> Option<&str> {
        let id =
            (self.endpoint.protocol == Protocol::Responses).then(|| self.body().get("previous_response_id").word());
        id.filter(|id| !id.is_empty())
    }

    /// Supplies the chain that ends with [`previous_response`](Self::previous_response), so that any target can
    /// continue it. Without that, only the provider that stored the response can.
    pub fn continuing(self, history: &'a History) -> Result<Self, Error> {
        Ok(Self { history: Some(Held::Owned(Document::parse(history.json())?)), ..self })
    }

    /// Says that the caller will keep what [`ReplyTranslator::take_stored_response`] gives. It gives nothing for
    /// `store: false`, or for an input of more than `largest` bytes.
    pub fn storing(self, largest: usize) -> Self {
        let is_stored = self.endpoint.protocol == Protocol::Responses
            && !self.endpoint.compacts
            // The provider has turns that we have not seen.
            && !self.body().has("conversation")
            && self.body().get("store").raw() != "false"
            && self.body().get("input").raw().len() <= largest;
        Self { is_stored, read_ahead: RefCell::default(), ..self }
    }

    /// Says that the caller will run up to `most` web searches for a model that has no search of its own, as
    /// [`ReplyTranslator::awaits_searches`] describes. `rounds` are those that the request has had so far.
    pub fn searching(self, most: u8, rounds: Option<&'a Rounds>) -> Self {
        Self { max_searches: most, rounds, ..self }
    }

    /// Adds the form, if the body is its [settings](Upload::settings).
    pub fn with_upload(self, upload: Option<&'a Upload>) -> Self {
        Self { upload, ..self }
    }

    /// The model name that the client asked for.
    pub fn model(&self) -> Result<String, Error> {
        let name = match &self.endpoint.model {
            Some(name) => name.clone(),
            // As boto3 takes a Converse request, which is how `tolmach translate` may be given one.
            None if self.protocol.is_bedrock() && self.body().has("modelId") => {
                self.located(self.body().get("modelId").text())?.decode().into_owned()
            }
            None if let Operation::Task(task) = self.endpoint.operation
                && let Some(name) = task.default_model().filter(|_| !self.body().has("model")) =>
            {
                name.to_owned()
            }
            None => self.located(self.body().require("model").and_then(Json::text))?.decode().into_owned(),
        };
        match name.trim().len() {
            1..=MAX_MODEL_NAME => Ok(name),
            _ => Err(Error::invalid("expected a name of 1 to 2048 characters").located("model")),
        }
    }

    /// Whether the client wants a stream.
    pub fn streams(&self) -> bool {
        match self.endpoint.protocol {
            Protocol::Gemini | Protocol::Converse | Protocol::Invoke => self.endpoint.stream,
            _ => self.body().get("stream").is_true() && !self.endpoint.compacts,
        }
    }

    /// A number that is the same on every turn of one conversation. It reads the whole request.
    pub fn conversation(&self) -> u64 {
        let conversation = match (&self.document, &self.history) {
            (&Held::Borrowed(document), None) => self
                .read_body(document.root(), &NOTHING_STORED)
                .map(|request| self.read_ahead.borrow_mut().insert(Box::new(request)).conversation()),
            _ => self.read_whole(&NOTHING_STORED).map(|request| request.conversation()),
        };
        match conversation {
            Ok(conversation) => conversation,
            // A vendor's own body has no turns that we know of.
            Err(_) if self.endpoint.operation == Operation::Generate => digest::number([self.body().raw().as_bytes()]),
            Err(_) => 0,
        }
    }

    /// Describes a request to generate. Without its content that is quick, since its messages are not read.
    pub fn describe(&self, with_content: bool) -> Description {
        let mut description = Description::of_settings(self.body());
        if with_content && let Ok(request) = self.read_whole(&Default::default()) {
            description::add_prompt(&request, &mut description);
        }
        description
    }

    pub(crate) fn is_vendors_own(&self) -> bool {
        self.protocol == Protocol::Invoke && vendor_body::is_vendors_own(self.body())
    }

    /// With its history, and for no target in particular.
    pub(crate) fn read_whole<'r>(&'r self, stored: &'r StoredItems) -> Result<Request<'r>, Error> {
        let mut request = self.read(stored)?;
        if let Some(history) = &self.history {
            read_history(history.root(), "", &mut request)?;
        }
        Ok(request)
    }

    pub(crate) fn read<'r>(&'r self, stored: &'r StoredItems) -> Result<Request<'r>, Error> {
        self.read_body(self.body(), stored)
    }

    fn read_body<'r>(&self, body: Json<'r>, stored: &'r StoredItems) -> Result<Request<'r>, Error>
    where
        'a: 'r,
    {
        let mut request = match self.protocol {
            // Cursor posts Responses bodies to the Chat path.
            Protocol::Chat if body.has("input") && !body.has("messages") => {
                let mut request = responses::read_request(body, stored)?;
                request.extras.take("stream_options");
                // A Chat client cannot refer to a stored response.
                request.extras.set("", "store", Raw::Made("false".into()));
                request.wants_usage_chunk = body.get("stream_options").get("include_usage").is_true();
                request
            }
            Protocol::Chat => chat::read_request(body)?,
            Protocol::Messages => messages::read_request(body, self.headers)?,
            Protocol::Responses => responses::read_request(body, stored)?,
            // A token count may wrap the request.
            Protocol::Gemini => gemini::read_request(gemini::field(body, "generateContentRequest").or(body))?,
            Protocol::Converse => converse::read_request(body)?,
            Protocol::Invoke => {
                let mut request = messages::read_request(body, self.headers)?;
                request.bedrock.client_tags = true;
                request
            }
        };
        let names_prompt = request.extras.get("prompt").is_some()
            || (self.protocol == Protocol::Converse && body.has("promptVariables"));
        if request.turns.is_empty() && !request.is_stateful() && !names_prompt {
            let key = ["messages", "input"].into_iter().find(|key| body.has(key)).unwrap_or("contents");
            return Err(Error::invalid("expected at least one message").located(key));
        }
        if self.endpoint.compacts {
            responses::ask_for_summary(&mut request);
            request.extras.set("", "store", Raw::Made("false".into()));
            request.wants_storage = false;
        }
        if self.is_stored {
            request.extras.weigh(&["store"], Weight::Quiet);
        }
        request.stream = self.streams();
        let name = self.endpoint.model.as_deref().unwrap_or(body.get("model").word());
        request.wants_long_context = without_window_suffix(name) != name;
        // Users of any SDK may add this header, to reach a feature of Claude's.
        let lists = self.headers.get_all("anthropic-beta").into_iter().filter_map(|value| value.to_str().ok());
        let betas = lists.flat_map(|list| list.split(',')).map(str::trim);
        betas.filter(|beta| !beta.is_empty()).for_each(|beta| request.add_beta(beta));
        Ok(request)
    }

    /// The name for the reply. One in the URL beats the body's.
    pub(crate) fn asked_model(&self) -> Text<'static> {
        self.endpoint.model.as_deref().map_or_else(|| self.body().get("model").as_text().into_owned(), Text::plain)
    }

    pub(crate) fn body(&self) -> Json<'_> {
        self.document.root()
    }

    pub(crate) fn located<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| self.document.locate(error))
    }
}

/// The request inside Bedrock's CountTokens, and its protocol.
fn counted_request(body: Json<'_>) -> Result<(Document<'static>, Protocol), Error> {
    let input = body.require("input")?.object()?;
    if let Some(request) = input.get("converse").present() {
        return Ok((Document::parse(request.object()?.raw().to_owned())?, Protocol::Converse));
    }
    let encoded = input.get("invokeModel").present().ok_or_else(|| input.expected("`converse` or `invokeModel`"))?;
    let encoded = encoded.require("body")?;
    let text = encoded.text()?.decode_base64().and_then(|bytes| String::from_utf8(bytes).ok());
    let text = text.ok_or_else(|| encoded.expected("JSON, in base64"))?;
    let document = Document::parse(text).map_err(|error| encoded.error(error.message()))?;
    Ok((document, Protocol::Invoke))
}
