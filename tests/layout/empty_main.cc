// For the programs that show that each part links with nothing but the layers below it.
int main() { return 0; }
