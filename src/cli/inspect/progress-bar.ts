import type { Verification } from '../../api/verification';
import { formatCount, formatPercentage, replaceControlCharacters } from '../format';

const BAR_WIDTH = 24;
const LINE_INTERVAL_MS = 5000;
const CLEAR_LINE = '\r\x1b[K';

/** Writes to standard error: redraws one line on a terminal, and otherwise prints periodically. */
export class ProgressBar {
  private last = { text: '', time: 0 };

  showProgress({
    state,
    comparedRows,
    estimatedRows = 0,
    differentRows,
    message,
  }: Verification): void {
    if (state !== 'Running') return;
    // An estimate is missing for a new table, and may be too low.
    const total = Math.max(estimatedRows, comparedRows, 1);
    const bar = '#'.repeat(Math.floor((BAR_WIDTH * comparedRows) / total)).padEnd(BAR_WIDTH, '.');
    const prefix = estimatedRows > 0 ? `[${bar}] ${formatPercentage(comparedRows, total)}, ` : '';
    const counts = `${formatCount(comparedRows)} rows, ${formatCount(differentRows)} differ`;
    this.drawLine(`${prefix}${counts}. ${message ?? ''}`);
  }

  showMessage(cause: string): void {
    this.drawLine(cause);
  }

  clear(): void {
    if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
  }

  private drawLine(rawText: string): void {
    const { stderr } = process;
    const [text, time] = [replaceControlCharacters(rawText), Date.now()];
    if (stderr.isTTY) return void stderr.write(CLEAR_LINE + text.slice(0, stderr.columns - 1));
    if (text === this.last.text || time - this.last.time < LINE_INTERVAL_MS) return;
    this.last = { text, time };
    stderr.write(`${text}\n`);
  }
}
