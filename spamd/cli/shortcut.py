"""Run the plain `check` and `learn` lines that hooks use without importing click, a fifth of their time."""

import gc


def run_plain(arguments: list[str]) -> bool:
    """Return False, having done nothing, for any other line. Help and usage errors are click's."""
    words, named, remaining = [], {}, iter(arguments[1:])
    as_json = False
    for word in remaining:
        option, has_value, value = word.partition("=")
        if option in ("--config", "--user"):
            named[option] = value if has_value else next(remaining, "")
        elif word == "--json":
            as_json = True
        elif (word.startswith("-") and word != "-") or "://" in word:
            return False
        else:
            words.append(word)
    if not all(map(str.strip, named.values())):
        return False
    options = named.get("--user"), as_json, named.get("--config")
    if arguments[:1] == ["check"]:
        from spamd.cli.checking import check

        imports_are_done()
        check(words, *options)
    elif arguments[:1] == ["learn"] and words[:1] in (["ham"], ["spam"]):
        from spamd.cli.learning import learn

        imports_are_done()
        learn(words[0], words[1:], *options)
    else:
        return False
    return True


def imports_are_done() -> None:
    """Turn on the collector that `main` turned off, and keep it away from the modules."""
    gc.freeze()
    gc.enable()
