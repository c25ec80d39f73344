"""Presidio's pattern recognizers, with their validators and no language model, kept off the network."""

import logging

import tldextract
from presidio_analyzer import predefined_recognizers

# The e-mail recognizer would otherwise download the list of public suffixes.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
logging.getLogger("presidio-analyzer").setLevel(logging.ERROR)

RECOGNIZERS = {
    "card": predefined_recognizers.CreditCardRecognizer(),
    "iban": predefined_recognizers.IbanRecognizer(),
    "ssn": predefined_recognizers.UsSsnRecognizer(),
    "email": predefined_recognizers.EmailRecognizer(),
    "phone": predefined_recognizers.PhoneRecognizer(),
}


def spans(kind, text):
    recognizer = RECOGNIZERS[kind]
    return {
        (found.start, found.end) for found in recognizer.analyze(text, recognizer.supported_entities, None)
    }
