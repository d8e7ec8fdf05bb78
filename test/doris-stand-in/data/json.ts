/** Parses valid JSON while preserving numeric precision, which `JSON.parse` loses. */

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function findStringEnd(json: string, start: number): number {
  for (let quote = json.indexOf('"', start + 1); ; quote = json.indexOf('"', quote + 1)) {
    let before = quote - 1;
    while (json[before] === '\\') before--;
    if ((quote - before) % 2 === 1) return quote + 1;
  }
}

/** Returns the text of each element of an array, or the alternating keys and values of an object. */
export function splitJsonContainer(json: string): string[] {
  const elements: string[] = [];
  let depth = 0;
  let start = 0;
  for (let index = 0; index < json.length; index++) {
    const char = json[index];
    if (char === '"') {
      index = findStringEnd(json, index) - 1;
    } else if (char === '[' || char === '{') {
      if (depth++ === 0) start = index + 1;
    } else if (
      char === ']' || char === '}' ? --depth === 0 : depth === 1 && (char === ',' || char === ':')
    ) {
      const part = json.slice(start, index).trim();
      if (part) elements.push(part);
      start = index + 1;
    }
  }
  return elements;
}

/** Converts a JSON value to the text that Doris passes to the cast. */
export function getJsonValueText(part: string): string | null {
  switch (part[0]) {
    case '"':
      return part.includes('\\') ? JSON.parse(part) : part.slice(1, -1);
    case 'n':
      return null;
    case 't':
      return '1';
    case 'f':
      return '0';
    default:
      return part;
  }
}

/** Formats `json` as Doris prints it: no spaces, and numbers as 128-bit integers or doubles. */
export function normalizeJson(json: string): string {
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|\s+/g, (token) => {
    if (token[0] === '"') return JSON.stringify(JSON.parse(token));
    if (!token.trim()) return '';
    return /^-?\d{1,38}$/.test(token) ? token : JSON.stringify(Number(token));
  });
}
