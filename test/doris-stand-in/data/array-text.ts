import type { Version } from '../version';

/**
 * Parses an array in a load as Doris does, and returns it as JSON. Doris's parser accepts single
 * and double quotes but no JSON escapes. Returns `text` unchanged if it is not an array.
 */
export function readArrayText(text: string, version: Version): string {
  if (!/^\[.+\]$/s.test(text)) return text;
  const items = [''];
  let [openQuote, depth, escaped] = ['', 0, false];
  for (const char of text.slice(1, -1)) {
    const isLiteral: boolean = escaped;
    escaped = !isLiteral && char === '\\' && version.isAtLeast('4.1');
    if (char === ',' && !openQuote && depth === 0 && !isLiteral) {
      items.push('');
      continue;
    }
    items[items.length - 1] += char;
    if (isLiteral) continue;
    if (openQuote) openQuote = char === openQuote ? '' : openQuote;
    else if (`"'`.includes(char)) openQuote = char;
    else depth += Number('[{'.includes(char)) - Number(']}'.includes(char));
  }
  const elements = items.map((item) => {
    if (item.trim() === 'null') return null;
    const unquotedText = stripQuotes(stripQuotes(item.trim()));
    return version.isAtLeast('2.1') ? unquotedText.replace(/\\(.?)/gs, '$1') : unquotedText;
  });
  return JSON.stringify(elements);
}

const stripQuotes = (text: string) => /^(["'])(.*)\1$/s.exec(text)?.[2] ?? text;
