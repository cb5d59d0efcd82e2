// Puts an artist's pictures in a new folder of ComfyUI's input folder, for Load Pictures.

import { app } from "../../scripts/app.js";
import { counted, toast } from "./dom.js";
import { sendToInput } from "./server.js";

export const PICTURE_TYPES = ".jpg,.jpeg,.png,.webp";
const MOST = 200;

export const isPicture = (file) => /\.(jpe?g|png|webp)$/i.test(file.name);

/** Resolves to the folder's name. */
export async function sendPictures(files) {
  const [pictures, others] = [files.filter(isPicture), files.filter((file) => !isPicture(file))];
  if (pictures.length > MOST) {
    throw new Error(`There are ${counted(pictures.length, "picture")}, and the limit is ${MOST}.`);
  }
  if (others.length) {
    const names = others.map((file) => file.name).join(", ");
    toast("warn", "Left out", `These are not JPEG, PNG or WebP pictures: ${names}`);
  }
  if (!pictures.length) throw new Error("Choose some JPEG, PNG or WebP pictures.");
  const folder = `pictures-${new Date().toISOString().replace(/[T:.]/g, "-").slice(0, -1)}`;
  for (const file of pictures) await sendToInput(file, { subfolder: folder });
  await app.refreshComboInNodes();
  toast("success", counted(pictures.length, "picture"), `They are in input/${folder}.`);
  return folder;
}
