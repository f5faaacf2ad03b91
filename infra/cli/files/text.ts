import { createHash } from 'node:crypto';
import { createReadStream, readFileSync, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { TextDecoder } from 'node:util';
import { inputError, unreadable } from './input-error.ts';
import { inMebibytes, limits } from './limits.ts';

export interface TextFile {
  /** Without its byte-order mark. Line ends are as they were. */
  text: string;
  /** Other text in the file's own encoding, with its byte-order mark. */
  encode: (text: string) => Buffer;
}

export function openFile(file: string): Readable {
  return file === '-' ? process.stdin : createReadStream(file);
}

/** PowerShell's `>` writes UTF-16, always with a byte-order mark. */
export function decoderFor(head: Buffer, options: { fatal: boolean }): TextDecoder {
  const mark = head.toString('hex', 0, 2);
  return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8', options);
}

async function readBytes(file: string): Promise<Buffer> {
  const tooLarge = (): Error =>
    inputError(file, undefined, `is larger than ${inMebibytes(limits.fileBytes)}`);
  const stats = file === '-' ? undefined : statSync(file);
  if (stats && stats.size > limits.fileBytes) throw tooLarge();
  // A stream for each of a repository's many small files takes several times as long.
  if (stats?.isFile()) return readFileSync(file);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of openFile(file) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > limits.fileBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Reads a file, or standard input for `-`. */
export async function readText(file: string, options = { fatal: true }): Promise<TextFile> {
  try {
    const bytes = await readBytes(file);
    const decoder = decoderFor(bytes, options);
    const { encoding } = decoder;
    const mark = encoding !== 'utf-8' || bytes.toString('hex', 0, 3) === 'efbbbf' ? '\ufeff' : '';
    return {
      text: decoder.decode(bytes),
      encode(text) {
        const encoded = Buffer.from(mark + text, encoding === 'utf-8' ? 'utf8' : 'utf16le');
        return encoding === 'utf-16be' ? encoded.swap16() : encoded;
      },
    };
  } catch (cause) {
    throw unreadable(file, cause);
  }
}

/** A `readText` that gives the same text for a file each time, or fails: edits are made by offset. */
export function steadyReader(): (file: string) => Promise<TextFile> {
  const piped = new Map<string, TextFile>();
  const checksums = new Map<string, string>();
  return async (file) => {
    const read = piped.get(file) ?? (await readText(file));
    // A pipe can be read only once.
    if (file === '-' || !statSync(file).isFile()) piped.set(file, read);
    const checksum = createHash('sha1').update(read.text).digest('base64');
    if ((checksums.get(file) ?? checksum) !== checksum)
      throw inputError(file, undefined, 'was changed meanwhile. Run the command again');
    checksums.set(file, checksum);
    return read;
  };
}
