//! OpenAI's request for images, to Gemini's and Bedrock's image models. Each call draws one.

use super::forecast::image_count;
use super::meter::Metered;
use crate::conversation::{Degradations, Event, Events, Stop, Usage, UsageDetails};
use crate::envelope::{bedrock_path, google_path};
use crate::json::{Json, Text, WriteJson};
use crate::rules::ImagesApi as Service;
use crate::{Api, Context, Error, ErrorKind, Target, UpstreamRequest, protocols};

/// The shapes that each model of the service draws, from the google-genai SDK and Bedrock's guide to Stability's models.
const GEMINI_RATIOS: [(u32, u32); 10] =
    [(1, 1), (2, 3), (3, 2), (3, 4), (4, 3), (4, 5), (5, 4), (9, 16), (16, 9), (21, 9)];
const STABILITY_RATIOS: [(u32, u32); 9] = [(1, 1), (2, 3), (3, 2), (4, 5), (5, 4), (9, 16), (16, 9), (9, 21), (21, 9)];
/// How each format starts, in base64.
const FORMATS: [(&str, &str); 3] = [("iVBOR", "png"), ("/9j/", "jpeg"), ("UklGR", "webp")];

/// What reading the replies needs to know of the request.
#[derive(Debug)]
pub(super) struct Images {
    service: Service,
    as_urls: bool,
    created: u64,
}

/// What one call has drawn.
pub(super) struct Drawing {
    pub metered: Metered,
    images: Vec<Text<'static>>,
    /// What the model said beside the images, or in their place.
    remark: Text<'static>,
    is_filtered: bool,
    failure: Option<Error>,
}

/// The client's request, in the terms that the services share.
struct Order<'a> {
    prompt: Text<'a>,
    negative_prompt: Option<Text<'a>>,
    size: Option<(u32, u32)>,
    quality: Option<&'static str>,
    format: Option<&'a str>,
    seed: u64,
}

impl Images {
    pub fn plan(
        service: Service,
        body: Json<'_>,
        target: &Target,
        context: &Context<'_>,
        degradations: &mut Degradations,
    ) -> Result<(Self, Vec<UpstreamRequest>), Error> {
        if body.get("stream").is_true() {
            return Err(body.get("stream").error(format!("{target} cannot stream an image")));
        }
        let as_urls = match body.optional("response_format", Json::text)?.as_ref().map(Text::as_str) {
            None | Some("b64_json") => false,
            Some("url") => true,
            Some(_) => return Err(body.get("response_format").expected("url or b64_json")),
        };
        if as_urls {
            degradations.note("response_format", "emulated");
        }
        let order = Order::read(service, body, context, degradations)?;
        let requests = (0..image_count(body)?).map(|number| order.request(service, target, number));
        Ok((Self { service, as_urls, created: context.now }, requests.collect::<Result<_, _>>()?))
    }

    pub fn read(&self, reply: Json<'_>, metered: Metered) -> Drawing {
        let mut drawing =
            Drawing { metered, images: Vec::new(), remark: Text::default(), is_filtered: false, failure: None };
        if self.service == Service::Gemini {
            protocols::reply_reader(Api::Gemini).whole(reply, &mut drawing);
        } else {
            drawing.read_bedrock(reply);
        }
        drawing.metered.details.units = Some(drawing.images.len() as u64);
        drawing
    }

    pub fn write(&self, drawings: &[Drawing], metered: &Metered) -> Result<Vec<u8>, Error> {
        drawings.iter().try_for_each(Drawing::check)?;
        let images = drawings.iter().flat_map(|drawing| drawing.images.iter().map(move |image| (drawing, image)));
        // A buffer that had to grow after a large image would copy it all again.
        let sizes = images.clone().map(|(drawing, image)| image.as_str().len() + drawing.remark.as_str().len() + 128);
        let mut out = Vec::with_capacity(sizes.sum::<usize>() + 512);
        out.object(|out| {
            out.key("created").count(self.created);
            out.optional("output_format", images.clone().next().and_then(|(_, image)| format_of(image)), Vec::word);
            out.key("data").list(images, |out, (drawing, image)| {
                out.object(|out| {
                    self.write_image(image, out);
                    out.optional("revised_prompt", Some(&drawing.remark).filter(|it| !it.is_blank()), Vec::text);
                });
            });
            out.optional("usage", metered.usage, write_usage);
        });
        Ok(out)
    }

    fn write_image(&self, image: &Text<'_>, out: &mut Vec<u8>) {
        if self.as_urls {
            out.key("url").base64(&["data:image/", format_of(image).unwrap_or("png"), ";base64,"], image);
        } else {
            out.key("b64_json").base64(&[], image);
        }
    }
}

impl<'a> Order<'a> {
    fn read(
        service: Service,
        body: Json<'a>,
        context: &Context<'_>,
        degradations: &mut Degradations,
    ) -> Result<Self, Error> {
        let [a, b, c, ..] = context.seed;
        let mut order = Self {
            prompt: body.require("prompt")?.text()?,
            negative_prompt: None,
            size: None,
            quality: None,
            format: None,
            // Without one, Amazon's models draw the same image each time. To Stability's, zero means none.
            seed: u64::from(u32::from_le_bytes([a, b, c, 0])) + 1,
        };
        let settings = body.members().filter(|(_, value)| value.present().is_some() && value.word() != "auto");
        for (key, value) in settings {
            match (key, service, value.word()) {
                ("model" | "prompt" | "n" | "stream" | "response_format", ..) => {}
                ("size", ..) => order.size = Some(read_size(value)?),
                ("seed", ..) => order.seed = value.count()?,
                ("negative_prompt", Service::Amazon | Service::Stability, _) => {
                    order.negative_prompt = Some(value.text()?)
                }
                ("quality", Service::Amazon, "hd" | "high" | "xhigh" | "max") => order.quality = Some("premium"),
                ("quality", Service::Amazon, "standard" | "medium" | "low") => order.quality = Some("standard"),
                ("output_format", Service::Amazon, "png") => {}
                ("output_format", Service::Stability, format @ ("png" | "jpeg")) => order.format = Some(format),
                ("image" | "images" | "mask", ..) => return Err(value.error("only a prompt can be sent to this model")),
                _ => degradations.dropped(key),
            }
        }
        if order.size.is_some() && service != Service::Amazon {
            degradations.note("size", "converted");
        }
        Ok(order)
    }

    fn request(&self, service: Service, target: &Target, number: u64) -> Result<UpstreamRequest, Error> {
        let (mut body, seed) = (Vec::new(), self.seed.saturating_add(number));
        body.object(|out| match service {
            Service::Gemini => self.write_gemini(seed, out),
            Service::Amazon => self.write_amazon(seed, out),
            Service::Stability => self.write_stability(seed, out),
        });
        if service == Service::Gemini {
            return Ok(UpstreamRequest::json(google_path(target, target.id(), "generateContent"), body));
        }
        let mut request = UpstreamRequest::json(bedrock_path(target.id(), "invoke")?, body);
        if let Some(guardrail) = target.guardrail() {
            request.add_guardrail(&guardrail.id, &guardrail.version)?;
        }
        Ok(request)
    }

    fn write_gemini(&self, seed: u64, out: &mut Vec<u8>) {
        out.put(r#""contents":[{"role":"user","parts":[{"text":"#).text(&self.prompt);
        out.put("}]}]").key("generationConfig").object(|out| {
            out.put(r#""responseModalities":["IMAGE"]"#).key("seed").count(seed);
            out.section("imageConfig", |out| {
                out.optional("aspectRatio", self.ratio(&GEMINI_RATIOS).as_deref(), Vec::word)
            });
        });
    }

    fn write_amazon(&self, seed: u64, out: &mut Vec<u8>) {
        out.key("taskType").word("TEXT_IMAGE");
        out.key("textToImageParams").object(|out| {
            out.key("text").text(&self.prompt);
            out.optional("negativeText", self.negative_prompt.as_ref(), Vec::text);
        });
        out.key("imageGenerationConfig").object(|out| {
            out.key("numberOfImages").count(1);
            out.key("seed").count(seed);
            out.optional("quality", self.quality, Vec::word);
            if let Some((width, height)) = self.size {
                out.key("width").count(width.into());
                out.key("height").count(height.into());
            }
        });
    }

    fn write_stability(&self, seed: u64, out: &mut Vec<u8>) {
        out.key("prompt").text(&self.prompt);
        out.key("seed").count(seed);
        out.optional("negative_prompt", self.negative_prompt.as_ref(), Vec::text);
        out.optional("aspect_ratio", self.ratio(&STABILITY_RATIOS).as_deref(), Vec::word);
        out.optional("output_format", self.format, Vec::word);
    }

    /// The one that is nearest to the size.
    fn ratio(&self, ratios: &[(u32, u32)]) -> Option<String> {
        let slope = |(width, height): (u32, u32)| (f64::from(width) / f64::from(height)).ln();
        let wanted = slope(self.size?);
        let distance = |ratio: &(u32, u32)| (slope(*ratio) - wanted).abs();
        let (width, height) = ratios.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        Some(format!("{width}:{height}"))
    }
}

impl Drawing {
    fn read_bedrock(&mut self, reply: Json<'_>) {
        let images = reply.get("images").items().filter_map(|image| image.as_text().filled());
        self.images.extend(images.map(Text::into_owned));
        let reason = reply.get("finish_reasons").items().find_map(Json::present).unwrap_or(reply.get("error"));
        self.remark = reason.as_text().into_owned();
        let is_guarded = reply.get("amazon-bedrock-guardrailAction").word() == "INTERVENED";
        let said = self.remark.as_str().to_ascii_lowercase();
        self.is_filtered = is_guarded || said.contains("filter") || said.contains("blocked");
    }

    /// Stability sends a blurred image with its refusal, so a refusal counts even beside an image.
    fn check(&self) -> Result<(), Error> {
        let error = |kind, what: &str| {
            let message = format!("{what} {:.1000}", self.remark.decode());
            Err(Error::new(kind, message.trim_end()).without_retry())
        };
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None if self.is_filtered => error(ErrorKind::Policy, "the provider's content filter withheld the image."),
            None if self.images.is_empty() => error(ErrorKind::Upstream, "the model drew no image."),
            None => Ok(()),
        }
    }
}

impl Events for Drawing {
    fn emit(&mut self, event: Event<'_>) {
        match event {
            Event::Image { base64, .. } => self.images.extend(base64.into_owned().filled()),
            Event::Text(text) => self.remark.push(&text),
            Event::Usage { billed, .. } => self.metered.usage = Some(billed),
            Event::Stop(Stop::Filtered) => self.is_filtered = true,
            Event::Failure(error) => self.failure = Some(error),
            _ => {}
        }
    }

    fn usage_details(&mut self) -> &mut UsageDetails {
        &mut self.metered.details
    }

    fn is_copied(&self) -> bool {
        false
    }

    fn last_call_id(&self) -> &str {
        ""
    }
}

fn read_size(size: Json<'_>) -> Result<(u32, u32), Error> {
    let side = |pixels: &str| pixels.parse().ok().filter(|pixels| *pixels > 0);
    let sides = size.word().split_once('x').and_then(|(width, height)| side(width).zip(side(height)));
    sides.ok_or_else(|| size.expected("a size such as 1024x1024"))
}

fn format_of(image: &Text<'_>) -> Option<&'static str> {
    let start = format!("{:.12}", image.as_str()).replace('\\', "");
    FORMATS.iter().find(|(mark, _)| start.starts_with(mark)).map(|(_, format)| *format)
}

fn write_usage(out: &mut Vec<u8>, usage: Usage) {
    out.object(|out| {
        out.key("input_tokens").count(usage.prompt());
        out.key("input_tokens_details")
            .object(|out| out.put(r#""image_tokens":0"#).key("text_tokens").count(usage.prompt()));
        out.key("output_tokens").count(usage.output);
        out.key("total_tokens").count(usage.total());
    });
}
