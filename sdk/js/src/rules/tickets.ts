/** What is remembered of a unit in an always-on experiment. It mirrors tickets.py. */

export interface Ticket {
  round: number;
  period: number;
  untilUs: number;
  arm: string;
}

export const ticketText = ({ round, period, untilUs, arm }: Ticket) =>
  `${round} ${period} ${untilUs} ${arm}`;

export function readTicket(text: string): Ticket {
  const [round, period, untilUs, ...arm] = text.split(" ");
  return { round: +round, period: +period, untilUs: +untilUs, arm: arm.join(" ") };
}
