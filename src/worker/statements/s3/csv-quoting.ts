import { quoteText } from '../../../doris/names';

/**
 * SQL that completes Doris's handling of quoted fields. `S3()` never unescapes a doubled quote
 * without `escape`, and some versions keep the enclosing quotes or split a field inside them.
 */
export interface Quoting {
  /** Returns an expression for the value of the field `column`. */
  buildDecodeExpression(column: string): string;
  /** Returns a condition that is true if Doris may have misread the quotes of `column`. */
  buildMalformedCondition(column: string): string;
}

/** Escapes each character that is not a letter or digit, for a regular expression in Doris. */
const escapePattern = (text: string) =>
  text.replace(/[^\w\x80-\uffff]/g, (character) => `\\x${Buffer.from(character).toString('hex')}`);

/** For fields that still have their enclosing quotes. */
export function createEnclosedQuoting(quote: string): Quoting {
  const [quoteLiteral, doubledQuoteLiteral, quotePattern] = [
    quoteText(quote),
    quoteText(quote + quote),
    escapePattern(quote),
  ];
  const wellFormedPattern = quoteText(
    `^${quotePattern}([^${quotePattern}]|${quotePattern}${quotePattern})*${quotePattern}$`,
  );
  return {
    buildDecodeExpression: (column) =>
      `if(starts_with(${column}, ${quoteLiteral}), ` +
      `replace(substring(${column}, 2, char_length(${column}) - 2), ${doubledQuoteLiteral}, ${quoteLiteral}), ${column})`,
    buildMalformedCondition: (column) =>
      `starts_with(${column}, ${quoteLiteral}) AND ${column} NOT REGEXP ${wellFormedPattern}`,
  };
}

/**
 * For fields from which Doris has removed the enclosing quotes. A field with an unpaired quote was
 * not enclosed, like `5" disk` or `{"a":""}`, and is left unchanged.
 */
export function createTrimmedQuoting(quote: string, separator: string): Quoting {
  const [quoteLiteral, doubledQuoteLiteral, quotePattern] = [
    quoteText(quote),
    quoteText(quote + quote),
    escapePattern(quote),
  ];
  const buildUnpairedQuoteCondition = (column: string) =>
    `instr(replace(${column}, ${doubledQuoteLiteral}, ''), ${quoteLiteral}) > 0`;
  // An unclosed quote, a field that continued into later ones, or quotes escaped by a backslash.
  const enclosedPattern = quoteText(
    `^${quotePattern}|\\n|${escapePattern(separator)}|^[^${quotePattern}]*\\\\${quotePattern}`,
  );
  return {
    buildDecodeExpression: (column) =>
      `if(${buildUnpairedQuoteCondition(
        column,
      )}, ${column}, replace(${column}, ${doubledQuoteLiteral}, ${quoteLiteral}))`,
    buildMalformedCondition: (column) =>
      `${buildUnpairedQuoteCondition(column)} AND ${column} REGEXP ${enclosedPattern}`,
  };
}
