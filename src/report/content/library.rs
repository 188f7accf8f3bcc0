//! Picking the recipe that fits a place: which library it uses, and what it does there.

use super::recipes::{self, FRAMEWORKS, Library, NATIVE_LIBRARIES, Recipe, Sign};
use crate::{
    base::{ids::IdVec, units::Ns},
    graph::{Fix, Forecast, Hint, Kind, Site},
    report::text::{distinct, shorten},
    trace::{NameId, Trace},
};

/// After the site with the most to change, others count down to this many times less.
const LESSER_SITES: Ns = 5;
const LONGEST_FUNCTION: usize = 60;

/// What is known of the place that a recipe is for.
#[derive(Default)]
struct Signs<'a> {
    place: Option<&'a str>,
    inside: Option<&'a str>,
    function: Option<&'a str>,
    kinds: Vec<Kind>,
    kernels: Vec<&'a str>,
    /// All that the trace has.
    names: Vec<&'a str>,
}

/// Those with the most to change, the greatest first.
pub fn main_sites(forecast: &Forecast, fix: Fix) -> Vec<&Site> {
    let mut sites: Vec<&Site> = forecast.sites.iter().filter(|site| site.fix == fix).collect();
    let most = sites.first().map_or(0, |site| site.time_ns);
    sites.retain(|site| site.time_ns >= most / LESSER_SITES);
    sites
}

/// The greatest site at which the user has something to look up.
pub fn chief_site(forecast: &Forecast, fix: Fix) -> Option<&Site> {
    let sites = main_sites(forecast, fix);
    sites.iter().find(|site| site.place.is_some()).or(sites.first()).copied()
}

/// How to make the fix at its chief site.
pub fn how_to_fix(fix: Fix, forecast: &Forecast, trace: Option<&Trace>) -> String {
    at_site(fix, chief_site(forecast, fix), forecast, trace).1
}

/// The same, and then for each other main site whose own function or state calls for something else.
pub fn how_to_fix_all(fix: Fix, forecast: &Forecast, trace: Option<&Trace>) -> String {
    let mut texts = vec![how_to_fix(fix, forecast, trace)];
    for site in main_sites(forecast, fix) {
        let (signs, text) = at_site(fix, Some(site), forecast, trace);
        if signs.iter().any(|sign| matches!(sign, Sign::In(_) | Sign::Calls(_) | Sign::Doing(_))) {
            texts.push(text);
        }
    }
    distinct(texts.into_iter()).join(" ")
}

pub fn how_to_try(hint: &Hint, trace: Option<&Trace>) -> &'static str {
    let places: Vec<Option<&str>> = hint.places.iter().map(|place| Some(place.as_str())).collect();
    let mut signs = Signs { inside: Some(&hint.example), ..Signs::of(trace, &places) };
    signs.kernels.push(&hint.example);
    signs.choose(recipes::for_hint(hint.name)).1
}

fn at_site(
    fix: Fix,
    site: Option<&Site>,
    forecast: &Forecast,
    trace: Option<&Trace>,
) -> (&'static [Sign], String) {
    let place = site.and_then(|site| site.place.as_deref());
    let mut signs = Signs { place, ..Signs::of(trace, &[place]) };
    let mut time = 0;
    if let Some(site) = site {
        // A profiler's operator can be both, and is then no library that the user's line called.
        signs.inside = site.inside.as_deref().filter(|&inside| Some(inside) != place);
        signs.function = site.function.as_deref();
        signs.kinds.extend(site.kind);
        // A loader that has workers both waits for them and unpacks what they send.
        for other in main_sites(forecast, fix) {
            if (&other.place, &other.inside, other.rank) == (&site.place, &site.inside, site.rank) {
                signs.kinds.extend(other.kind.filter(|&kind| kind == Kind::Waiting && site.inside.is_some()));
                time += other.time_ns;
            }
        }
    }

    let (needs, text) = signs.choose(recipes::for_fix(fix));
    let (gain, after) = forecast.gain_of(fix).map_or((1.0, forecast.baseline_ns), |it| (it.gain, it.span_ns));
    // Between them the workers must do the loading in the time that is left, with one to spare.
    // The loading may be spread over several lines, so it is at least what the fix saves.
    let time = time.max(forecast.baseline_ns - after);
    let workers = (time as f64 / after.max(1) as f64).ceil() + 1.0;
    let at_once =
        if workers > 3.0 { format!(" The whole gain takes about {workers} at once.") } else { String::new() };
    let text = text
        .replace("{at_once}", &at_once)
        .replace("{workers}", &workers.to_string())
        .replace("{gain}", &format!("{}×", gain.ceil().max(2.0)))
        .replace("{inside}", &shorten(signs.inside.unwrap_or_default(), LONGEST_FUNCTION));
    (needs, text)
}

impl<'a> Signs<'a> {
    /// What the trace says of these places.
    fn of(trace: Option<&'a Trace>, places: &[Option<&str>]) -> Self {
        let Some(trace) = trace else { return Self::default() };
        let is_wanted: IdVec<NameId, bool> =
            trace.names.iter().map(|name| places.contains(&Some(name))).collect();
        let mut is_launched = IdVec::<NameId, bool>::filled(false, trace.names.len());
        for op in trace.ops.iter().filter(|op| op.is_kernel()) {
            if is_launched[op.name] {
                continue;
            }
            let place = op.place.or_else(|| trace.call(op)?.place);
            is_launched[op.name] |= place.map_or_else(|| places.contains(&None), |place| is_wanted[place]);
        }
        Self {
            kernels: trace
                .names
                .ids()
                .filter(|&name| is_launched[name])
                .map(|name| trace.name(name))
                .collect(),
            names: trace.names.iter().map(String::as_str).collect(),
            ..Self::default()
        }
    }

    fn choose(&self, recipes: &[Recipe]) -> Recipe {
        let library = self.library();
        let fits = |(signs, _): &&Recipe| signs.iter().all(|&sign| self.holds(sign, library));
        *recipes.iter().find(fits).expect("the last recipe needs no signs")
    }

    /// The function that was called tells best. A trace that does not name it still has the kernels' names.
    fn library(&self) -> Option<Library> {
        let inside = self.inside.as_slice();
        let evidence = [
            (FRAMEWORKS, inside),
            (FRAMEWORKS, &self.names),
            (NATIVE_LIBRARIES, inside),
            (NATIVE_LIBRARIES, &self.kernels),
        ];
        for (libraries, names) in evidence {
            if let Some(&(library, _)) = libraries.iter().find(|(_, marks)| any_has(names, marks)) {
                return Some(library);
            }
        }
        None
    }

    fn holds(&self, sign: Sign, library: Option<Library>) -> bool {
        match sign {
            Sign::Uses(wanted) => library == Some(wanted),
            Sign::At(parts) => any_has(self.place.as_slice(), parts),
            Sign::In(parts) => any_has(self.inside.or(self.place).as_slice(), parts),
            Sign::InLibrary => self.inside.is_some(),
            Sign::Calls(parts) => any_has(self.function.as_slice(), parts),
            Sign::Launches(parts) => any_has(&self.kernels, parts),
            Sign::Doing(kind) => self.kinds.contains(&kind),
            Sign::Has(parts) => any_has(&self.names, parts),
        }
    }
}

fn any_has(names: &[&str], parts: &[&str]) -> bool {
    names.iter().any(|name| parts.iter().any(|part| name.contains(part)))
}
