"""What a report says, as a reader would see it."""

import io

import pypdf


def pdf_text(content):
    return " ".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages)
