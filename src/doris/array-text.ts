import type { Capabilities } from './capabilities';

// Doris does not parse an ARRAY as JSON. It splits the text at commas outside quotes of either
// kind, strips up to two pairs of quotes from an element, and removes each escaping backslash.

type Elements = (string | null)[];

const QUOTES = ['"', "'"];
const ELEMENT = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|null/gs;

/** Returns text that Doris parses as exactly `elements`, or `undefined` if there is none. */
export function formatArrayText(
  capabilities: Capabilities,
  elements: Elements,
): string | undefined {
  const formatted = elements.map((text) =>
    text === null ? 'null' : formatElement(capabilities, text),
  );
  return formatted.includes(undefined) ? undefined : `[${formatted.join()}]`;
}

/** The inverse of `formatArrayText`. */
export function parseArrayText(text: string): Elements {
  return (text.match(ELEMENT) ?? []).map((element) =>
    element === 'null' ? null : element.slice(1, -1).replace(/\\(.)/gs, '$1'),
  );
}

function formatElement(capabilities: Capabilities, text: string): string | undefined {
  if (!capabilities.arrayEscapes) {
    // In these versions, parsing of a backslash or a second pair of quotes varies by patch release.
    const quote = QUOTES.find((candidate) => !text.includes(candidate));
    return quote === undefined || /\\|^(["']).*\1$/s.test(text) ? undefined : quote + text + quote;
  }
  const escaped = text.replace(/["'\\]/g, '\\$&');
  return QUOTES.map((quote) => quote + escaped + quote).find(
    (element) => capabilities.skipsEscapedQuotes || isParsedAsOneElement(element),
  );
}

/** For versions in which an escaped quote also opens or closes a quoted section. */
function isParsedAsOneElement(element: string): boolean {
  return !/["',[\]{}]/.test(element.replace(/"[^"]*"|'[^']*'/g, ''));
}
