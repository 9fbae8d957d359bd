"""Has each version take the way through its stored form, as if another process had compiled it."""

import contextlib

from pijit import diagnostics
from pijit.hook.sites import Site
from pijit.hook.versions import load
from pijit.stored.names import Outdated
from pijit.stored.shelves import Candidate


def load_every_version():
    store, accept, reloaded = Site.store, Site.accept, {}

    def store_and_load(site, stage, compilation, activation, entry):
        if data := store(site, stage, compilation, activation, entry):
            with contextlib.suppress(Outdated):
                candidate = Candidate(site, activation, data)
                if not candidate.table.failure(activation):
                    quiet = diagnostics.Entry(site.record.flow.code, *site.location, None)
                    quiet.environment, quiet.compiled = quiet.environment._replace(topics=()), id
                    reloaded[id(compilation)] = load(site, candidate.compilation(activation), quiet)
        return data

    def accept_loaded(site, compilation, version, entry):
        loaded = reloaded.pop(id(compilation), None)
        return accept(
            site, compilation, loaded if compilation.linkage and loaded else version, entry
        )

    Site.store, Site.accept = store_and_load, accept_loaded
