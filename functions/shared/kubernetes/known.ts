import { isForbidden, messageOf } from './errors.ts';

/** Stands for a fact that was not read, or could not be. It must never pass for an absent one. */
export class Unknown {
  readonly #why: string;

  constructor(why: string) {
    this.#why = why;
  }

  /** Completes "It is not known, because …". */
  get why(): string {
    return this.#why;
  }
}

export type Known<Fact> = Fact | Unknown;

export const notRead = new Unknown('it was not read');

export function isKnown<Fact>(fact: Known<Fact>): fact is Fact {
  return !(fact instanceof Unknown);
}

/** Whether it was asked for, and could not be had. */
export function isUnreadable(fact: unknown): boolean {
  return fact instanceof Unknown && fact !== notRead;
}

/** For words and hints. A decision that can cost a disk must tell unknown from absent. */
export function ifKnown<Fact>(fact: Known<Fact>): Fact | undefined {
  return isKnown(fact) ? fact : undefined;
}

/** True if one of these is. Otherwise one that is unknown may be. */
export function isAnyTrue(answers: Known<boolean>[]): Known<boolean> {
  return answers.includes(true) || (answers.find((answer) => !isKnown(answer)) ?? false);
}

/** A read that is forbidden gives an unknown fact. Any other failure is thrown. */
export async function unlessForbidden<Fact>(reading: Promise<Fact>): Promise<Known<Fact>> {
  try {
    return await reading;
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return new Unknown(messageOf(error));
  }
}
