"""Sections that are each valid, but cannot run together or leave a key with no effect."""

from collections.abc import Iterator, Sequence

from softbow.classifiers.base import Classifier
from softbow.classifiers.kernels import KERNELS
from softbow.config.arm import Channel
from softbow.core.section import Section


def conflict(channel: Channel, classifier: Classifier, *, own_kernel: bool) -> str | None:
    """Say which two keys disagree, if any do. `own_kernel`: the channel names its kernel."""
    coding, pooling, codebook = channel.encoder.coding, channel.pooling, channel.codebook
    kernel = f"{'its kernel' if own_kernel else 'classifier.kernel'} is {channel.kernel}"
    histograms = KERNELS[channel.kernel].needs_histograms
    mapped = f"pooling.feature_map is {pooling.feature_map}" * (pooling.feature_map != "none")
    if mapped and histograms:
        return (
            f"{mapped}, whose values may be negative, but {kernel}, which needs histograms. "
            "Keep one of the two."
        )
    if classifier.needs in ("signatures", "blocks") and channel.kernel != "linear":
        return (
            f"{kernel}, but classifier.kind is {classifier.kind}, which has no kernels. "
            "Use classifier.kind: svm, or pooling.feature_map: chi2."
        )
    if coding is None:
        return None

    coded = f"coding.kind is {coding.kind}"
    forms, form = coding.covariances(), codebook.covariance_form()
    if forms and codebook.learner() and form not in forms:
        asks = "coding.sigma is codebook" if getattr(coding, "sigma", None) else coded
        has = f"codebook.covariance is {form}" if form else f"codebook.kind is {codebook.kind}"
        return (
            f"{asks}, which needs a Gaussian mixture with {' or '.join(forms)} covariance, "
            f"but {has}. Use codebook: {{kind: gmm, covariance: {forms[0]}}}."
        )
    if coding.aggregates and not pooling.replaceable_by_aggregation:
        return (
            f"{coded}, which averages by its own formula, but pooling.kind is {pooling.kind}. "
            "Use pooling.kind: average."
        )
    if coding.signed and pooling.needs_probabilities:
        return (
            f"{coded}, whose codes may be negative, but pooling.kind is {pooling.kind}, which "
            "needs codes from 0 to 1. Use pooling.kind: max, or another coding."
        )
    if coding.signed and (histograms or mapped):
        fixable = not coding.aggregates
        if not (fixable and pooling.signed in ("magnitude", "positive")):
            return (
                f"{coded}, whose values may be negative, but {mapped or kernel}, which needs "
                f"histograms. Use {'no feature map' if mapped else 'a linear kernel'}"
                + (", or pooling.signed: magnitude." if fixable else ".")
            )
    return None


def unused_settings(channels: Sequence[Channel], classifier: Classifier) -> Iterator[str]:
    """Say which keys that differ from their defaults have no effect, and why."""
    sections: list[tuple[str, Section, dict[str, str]]] = [("classifier", classifier, {})]
    if len(channels) == 1 and len(channels[0].pooling.part_names()) == 1:
        sections.append(("classifier", classifier, classifier.unused_with_one_kernel()))
    for channel in channels:
        sections += [(name, getattr(channel, name), {}) for name in ("descriptor", "coding")]
        if (coding := channel.encoder.coding) is None:
            if channel.coding.brief() != "soft" and not any(c.encoder.coding for c in channels):
                yield f'The coding "{channel.coding.brief()}" has no effect with codebook: none.'
        elif coding.aggregates or not coding.signed:
            sections.append(("pooling", channel.pooling, {"signed": f"coding: {coding.kind}"}))
    for name, section, more in sections:
        changed = section.model_dump(exclude_defaults=True)
        for key, cause in (section.unused_keys() | more).items():
            if key in changed:
                yield f"{name}.{key} has no effect with {cause}."
